//! The options that every graph's word takes.

use std::fmt;

use anear_vectors::encode::Encoding;
use anear_vectors::words::{Word, option};
use anear_vectors::{Kind, Result};

use super::links::Layout;
use crate::Source;

const DEFAULT_EF_CONSTRUCTION: usize = 150;
const MOST_EF_CONSTRUCTION: usize = 1 << 14;

/// How edges are found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    /// Each row searches the graph so far.
    Insertion,
    /// Each row is compared with whole cells.
    Products,
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["insertion", "products"][*self as usize])
    }
}

/// What construction scores.
#[derive(Clone)]
pub(crate) enum Compared {
    /// The rows' 7-bit sketches.
    Sketch,
    Codes(Encoding),
}

impl fmt::Display for Compared {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sketch => formatter.write_str("sketch"),
            Self::Codes(encoding) => encoding.fmt(formatter),
        }
    }
}

/// As given; or, once [`resolved`](Self::resolved), with all that apply.
#[derive(Clone)]
pub(crate) struct GraphOptions {
    pub ef_construction: Option<usize>,
    pub edges: Option<Method>,
    pub build: Option<Compared>,
    pub links: Option<Layout>,
    order: Option<&'static str>,
}

impl GraphOptions {
    pub fn read(word: &mut Word) -> Result<Self> {
        let options = Self {
            ef_construction: word.number("ef_construction", 1..=MOST_EF_CONSTRUCTION, 1)?,
            edges: word.one_of("edges", &[Method::Insertion, Method::Products])?,
            build: word.nested("build")?.as_deref().map(compared).transpose()?,
            links: word.one_of("links", &[Layout::Plain, Layout::Fixed, Layout::Packed, Layout::Disk])?,
            order: word.one_of("order", &["none", "bisect"])?,
        };
        if options.ef_construction.is_some() && options.edges == Some(Method::Products) {
            return Err(word.error("ef_construction needs edges=insertion"));
        }
        Ok(options)
    }

    /// Whether a graph that was `built` with those options has the edges that these ask for.
    pub fn allow(&self, built: &Self) -> bool {
        self.of_edges().iter().zip(built.of_edges()).all(|(asked, had)| asked.1.is_none() || *asked == had)
    }

    /// These options, then those of the graph whose edges are `kept`, then the word's defaults.
    pub fn resolved(&self, source: &Source, kept: Option<&Self>, edges: Method, links: Layout) -> Self {
        let found = kept.unwrap_or(self);
        let usual =
            if source.rows.is_sparse() { Compared::Codes(source.encoding.clone()) } else { Compared::Sketch };
        let edges = found.edges.or(found.ef_construction.map(|_| Method::Insertion)).unwrap_or(edges);
        Self {
            ef_construction: (edges == Method::Insertion)
                .then(|| found.ef_construction.unwrap_or(DEFAULT_EF_CONSTRUCTION)),
            edges: Some(edges),
            build: found.build.clone().or(Some(usual)),
            links: self.links.or(found.links.filter(|&links| links != Layout::Disk)).or(Some(links)),
            // A page is worth more if its nodes are neighbours.
            order: self.order.or(self.is_on_disk().then_some("bisect")).or(found.order).or(Some("none")),
        }
    }

    pub fn check(&self, kind: Kind) -> Result<()> {
        if let Some(Compared::Codes(encoding)) = &self.build { encoding.check(kind) } else { Ok(()) }
    }

    pub fn is_on_disk(&self) -> bool {
        self.links == Some(Layout::Disk)
    }

    pub fn bisects(&self) -> bool {
        self.order == Some("bisect")
    }

    pub fn printed(&self) -> Vec<(&'static str, Option<String>)> {
        [&self.of_edges()[..], &[option("links", self.links), option("order", self.order)]].concat()
    }

    fn of_edges(&self) -> [(&'static str, Option<String>); 3] {
        [
            option("ef_construction", self.ef_construction),
            option("edges", self.edges),
            option("build", self.build.as_ref()),
        ]
    }
}

fn compared(stages: &[Vec<Word>]) -> Result<Compared> {
    let first = &stages[0][0];
    if first.name == "sketch" && stages.concat().len() == 1 {
        return first.finish().map(|()| Compared::Sketch);
    }
    let encoding = Encoding::from_stages(stages)?;
    if encoding.residual || encoding.is_on_disk {
        Err(first.error("build takes one encoder, as in build=f16"))
    } else {
        Ok(Compared::Codes(encoding))
    }
}
