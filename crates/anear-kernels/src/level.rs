//! The run-time choice of instruction set.

use std::sync::LazyLock;

const VARIABLE: &str = "ANEAR_SIMD";

static REQUESTED: LazyLock<Result<Level, String>> = LazyLock::new(|| {
    let available = Level::available();
    let name = std::env::var_os(VARIABLE).unwrap_or_default();
    available.iter().copied().rfind(|level| name.is_empty() || name == level.name()).ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|level| level.name()).collect();
        format!("{VARIABLE} is {name:?}, but this CPU runs only: {}", names.join(", "))
    })
});

/// An instruction set that the kernels can use on this CPU.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Portable,
    /// With AVX-512 too, which only the kernels that gain by it are compiled for.
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2, Option<fearless_simd::Avx512>),
    /// With whether it has dot products.
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon, bool),
}

impl Level {
    /// The levels that this CPU runs, slowest first.
    pub fn available() -> Vec<Self> {
        let levels = std::iter::once(Token::Portable);
        #[cfg(target_arch = "x86_64")]
        let levels = {
            let best = fearless_simd::Level::new();
            let avx2 = |wide| Some(Token::Avx2(best.as_avx2()?, wide));
            levels.chain(avx2(None)).chain(best.as_avx512().and_then(|wide| avx2(Some(wide))))
        };
        #[cfg(target_arch = "aarch64")]
        let levels = {
            let neon = |has_dots| Some(Token::Neon(fearless_simd::Level::new().as_neon()?, has_dots));
            levels
                .chain(neon(false))
                .chain(neon(true).filter(|_| std::arch::is_aarch64_feature_detected!("dotprod")))
        };
        levels.map(Self).collect()
    }

    /// The level that the environment variable `ANEAR_SIMD` names, or else the fastest.
    #[inline]
    pub fn requested() -> Result<Self, &'static str> {
        REQUESTED.as_ref().copied().map_err(String::as_str)
    }

    /// The name that `ANEAR_SIMD` takes.
    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_, None) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(..) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_, has_dots) => ["neon", "neon-dotprod"][usize::from(has_dots)],
        }
    }

    #[inline]
    pub(crate) fn current() -> Self {
        #[cfg(test)]
        if let Some(level) = crate::tests::FORCED.get() {
            return level;
        }
        Self::requested().unwrap_or(Self(Token::Portable))
    }
}

/// Compiles `body` once per level and runs the current one. Only code that is inlined into `body`
/// gains the level's instructions, so its helpers are `#[inline(always)]`.
/// Only a `wide` body is compiled for AVX-512.
macro_rules! dispatch {
    (wide $isa:ident => $body:expr) => {
        match $crate::Level::current().0 {
            #[cfg(target_arch = "x86_64")]
            $crate::level::Token::Avx2(_, Some($isa)) => fearless_simd::Simd::vectorize(
                $isa,
                #[inline(always)]
                move || $body,
            ),
            _ => dispatch!($isa => $body),
        }
    };
    ($isa:ident => $body:expr) => {
        match $crate::Level::current().0 {
            $crate::level::Token::Portable => {
                let $isa = fearless_simd::Fallback::new();
                $crate::level::out_of_line(
                    #[inline(always)]
                    move || $body,
                )
            }
            #[cfg(target_arch = "x86_64")]
            $crate::level::Token::Avx2($isa, _) => fearless_simd::Simd::vectorize(
                $isa,
                #[inline(always)]
                move || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::level::Token::Neon($isa, _) => fearless_simd::Simd::vectorize(
                $isa,
                #[inline(always)]
                move || $body,
            ),
        }
    };
}

/// Keeps the portable body, and its stack frame, out of the dispatching function.
#[inline(never)]
pub(crate) fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Runs `body` with the current level's instructions. Small kernels that it calls in a loop can then be inlined
/// into that loop, which spares each a call. Mark `body` and what leads to those kernels `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    dispatch!(_isa => body())
}
