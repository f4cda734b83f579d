//! Numbers and vectors as people and programs write them in text.

/// A number with a point, or with a comma in its place.
#[inline]
pub(super) fn number(cell: &[u8]) -> Option<f32> {
    // A double first, so that the result is that of converting an array of doubles.
    fast_float2::parse::<f64, _>(cell).ok().or_else(|| unusual(cell)).map(|value| value as f32)
}

#[cold]
fn unusual(cell: &[u8]) -> Option<f64> {
    let cell = str::from_utf8(cell).ok()?.trim();
    // NumPy 2 prints the items of a list so.
    let cell =
        cell.strip_prefix("np.").and_then(|cell| cell.split_once('(')?.1.strip_suffix(')')).unwrap_or(cell);
    fast_float2::parse(cell.replacen(',', ".", 1).replace('\u{2212}', "-")).ok()
}

pub(super) fn is_whole(cell: &str) -> bool {
    let digits = cell.trim().trim_start_matches(['-', '\u{2212}']);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// The items of a vector in one cell, such as `[0.1, 0.2]`, `tensor([0.1, 0.2])`, `{0,1; 0,2}` or `0.1 0.2`.
pub(super) fn items(cell: &str) -> impl Iterator<Item = &str> {
    let cell = ["tensor(", "array(", "np.array("]
        .into_iter()
        .find_map(|call| cell.strip_prefix(call))
        .unwrap_or(cell);
    let between = |(open, close)| cell.strip_prefix(open)?.rsplit_once(close).map(|(inner, _)| inner);
    let inner = [('[', ']'), ('{', '}'), ('(', ')')].into_iter().find_map(between).unwrap_or(cell).trim();
    // `0,1; 0,2` and `0,1 0,2` have decimal commas.
    let has_semicolons = inner.contains(';');
    let commas_part = !has_semicolons && (inner.contains(", ") || !inner.contains(' '));
    let parts =
        move |byte: &u8| *byte == b';' || byte.is_ascii_whitespace() || (commas_part && *byte == b',');
    let mut start = 0;
    inner.as_bytes().split(parts).filter_map(move |item| {
        start += item.len() + 1;
        inner.get(start - item.len() - 1..start - 1).filter(|item| !item.is_empty())
    })
}

/// If `cell` is a vector, whether all its values are whole. Without square brackets, as in a year or a telephone's
/// number, it takes more to tell.
pub(super) fn vector(cell: &str) -> Option<bool> {
    let are_numbers = items(cell).all(|item| item == "..." || number(item.as_bytes()).is_some());
    let (count, are_whole) = (items(cell).count(), items(cell).all(is_whole));
    let least = match cell.bytes().last()? {
        b']' => 1,
        b'}' | b')' => 2,
        _ if are_whole => 8,
        _ => 3,
    };
    (are_numbers && count >= least).then_some(are_whole)
}

/// Appends the values of some `cells`, which must be as many as those of earlier rows.
pub(super) fn push_row<'a>(
    values: &mut Vec<f32>,
    dimension: &mut usize,
    cells: impl Iterator<Item = &'a [u8]>,
) -> Result<(), String> {
    let start = values.len();
    for cell in cells {
        values.push(number(cell).ok_or_else(|| match String::from_utf8_lossy(cell).trim() {
            "..." => "its vector was printed with ... in place of most values".into(),
            "" => format!("value {} of its vector is missing", values.len() - start + 1),
            cell => format!("its vector holds {cell:?}, which is not a number"),
        })?);
    }
    let own = values.len() - start;
    *dimension = if start == 0 { own } else { *dimension };
    match own {
        0 => Err("it has no vector".into()),
        _ if own > anear::MAX_DIMENSION => {
            Err(format!("dimension {own} is above the limit of {}", anear::MAX_DIMENSION))
        }
        _ if own == *dimension => Ok(()),
        _ => Err(format!("its vector has {own} values, but the first has {dimension}")),
    }
}
