//! Which of a table's columns hold the vectors, the ids and the metadata.

use std::collections::{BTreeMap, BTreeSet};

use anear::{Error, Result};
use anear_vectors::ensure;

use super::Want;
use crate::source::Source;

/// In any case of letters.
pub(crate) const ID_NAMES: [&str; 3] = ["id", "_id", "ids"];
const MOST_LISTED: usize = 12;
const SURE_GROUP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    /// A number in each row, and whether all are whole.
    Numbers(bool),
    /// Likewise a list of them.
    Lists(bool),
    Text,
    Other,
}

pub(crate) struct Column {
    pub name: String,
    pub holds: Holds,
    /// Whether it is where pandas or R put the rows' labels, which may only be their numbers.
    pub is_index: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Rows {
    /// A value from each of these.
    Spread(Vec<usize>),
    Lists(usize),
    Texts(usize),
    None,
}

pub(crate) struct Roles {
    pub rows: Rows,
    pub ids: Option<usize>,
    pub meta: Vec<usize>,
}

/// Some names, for a message.
pub(crate) fn listed(names: &[String]) -> String {
    match names.len() {
        0 => "none".into(),
        1..=MOST_LISTED => names.join(", "),
        all => format!("{} and {} more", names[..MOST_LISTED].join(", "), all - MOST_LISTED),
    }
}

/// Refuses all but one `plausible` place for the vectors, among `all` places.
pub(crate) fn the_only(plausible: &[String], all: &[String]) -> Result<()> {
    ensure!(!plausible.is_empty(), Invalid, "it holds no vectors, only {}", listed(all));
    ensure!(
        plausible.len() == 1,
        Invalid,
        "the vectors may be any of {}; choose with column",
        listed(plausible)
    );
    Ok(())
}

struct Table<'a>(&'a [Column]);

pub(crate) fn of(columns: &[Column], want: Want, source: &Source) -> Result<Roles> {
    let (table, options) = (Table(columns), source.options);
    let ids = match (want, options.id_column) {
        (Want::Meta(_), _) | (Want::Rows, Some("")) => None,
        (_, Some(name)) => Some(table.find(name)?),
        _ => {
            let named =
                |name: &&str| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
            let only = Some(0).filter(|_| want == Want::Ids && columns.len() == 1);
            ID_NAMES.iter().find_map(named).or(only).or(columns.iter().position(|column| column.is_index))
        }
    };
    let asked = options
        .meta_columns
        .map(|names| names.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>())
        .transpose()?;
    let others: Vec<usize> = (0..columns.len())
        .filter(|&at| Some(at) != ids && !columns[at].is_index && !columns[at].name.is_empty())
        .collect();
    let rows = match want {
        Want::Rows => {
            let open: Vec<usize> = others
                .iter()
                .copied()
                .filter(|at| asked.as_ref().is_none_or(|asked| !asked.contains(at)))
                .collect();
            options.column.map_or_else(|| table.plausible(&open), |name| table.named(name, &open))?
        }
        Want::Ids => {
            ensure!(
                ids.is_some(),
                Invalid,
                "it has no column called id, only {}",
                listed(&table.names(&others))
            );
            return Ok(Roles { rows: Rows::None, ids, meta: Vec::new() });
        }
        Want::Meta(_) => Rows::None,
    };
    if let (Rows::Spread(own), Some(earlier)) = (&rows, source.earlier) {
        let own = table.names(own);
        let first = earlier.columns.get_or_init(|| own.clone());
        let are_shuffled = *first != own && BTreeSet::from_iter(first) == BTreeSet::from_iter(&own);
        ensure!(
            !are_shuffled,
            Invalid,
            "its columns are in another order than the earlier files' {}; give them as column",
            listed(first)
        );
    }
    let unnamed = columns
        .iter()
        .skip(1)
        .position(|column| column.name.is_empty() && matches!(column.holds, Holds::Numbers(_)));
    if let (Rows::Spread(_), Some(at), None) = (&rows, unnamed, options.column) {
        return Err(Error::Invalid(format!(
            "column {} has numbers but no name; name it, or give the vectors' columns as column",
            at + 2
        )));
    }
    let spread =
        if let Rows::Spread(columns) = &rows { BTreeSet::from_iter(columns) } else { BTreeSet::new() };
    // Other vectors were passed over on purpose.
    let is_meta = |at: &usize| match &rows {
        _ if spread.contains(at) => false,
        Rows::Lists(own) | Rows::Texts(own) if own == at => false,
        _ => options.column.is_none() || columns[*at].holds != Holds::Lists(false),
    };
    Ok(Roles { meta: asked.unwrap_or_else(|| others.into_iter().filter(is_meta).collect()), rows, ids })
}

impl Table<'_> {
    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&at| format!("{:?}", self.0[at].name)).collect()
    }

    fn find(&self, name: &str) -> Result<usize> {
        let missing = || {
            Error::Invalid(format!(
                "it has no column {name:?}, only {}",
                listed(&self.names(&Vec::from_iter(0..self.0.len())))
            ))
        };
        self.0.iter().position(|column| column.name == name).ok_or_else(missing)
    }

    /// The `open` columns whose names end in numbers, by what comes before those, and in their order.
    fn numbered(&self, open: &[usize]) -> BTreeMap<&str, Vec<usize>> {
        let parts = |&at: &usize| {
            let name = self.0[at].name.trim_end_matches([']', ')']);
            let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
            Some((name[stem.len()..].parse::<u64>().ok()?, stem, at))
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        BTreeSet::from_iter(open.iter().filter_map(parts))
            .into_iter()
            .for_each(|(_, stem, at)| groups.entry(stem).or_default().push(at));
        // A stray cell of text must be an error, and not make its column metadata.
        groups.retain(|_, group| {
            2 * group.iter().filter(|&&at| matches!(self.0[at].holds, Holds::Numbers(_))).count()
                > group.len()
        });
        groups
    }

    fn named(&self, name: &str, open: &[usize]) -> Result<Rows> {
        match (self.find(name), self.numbered(open).remove(name)) {
            (Ok(at), _) => Ok(match self.0[at].holds {
                Holds::Numbers(_) => Rows::Spread(vec![at]),
                Holds::Text => Rows::Texts(at),
                _ => Rows::Lists(at),
            }),
            (_, Some(group)) => Ok(Rows::Spread(group)),
            _ => name.split(',').map(|name| self.find(name.trim())).collect::<Result<_>>().map(Rows::Spread),
        }
    }

    fn plausible(&self, open: &[usize]) -> Result<Rows> {
        let holding = |holds| Vec::from_iter(open.iter().copied().filter(|&at| self.0[at].holds == holds));
        let lists = |are_whole| {
            holding(Holds::Lists(are_whole))
                .into_iter()
                .map(|at| (format!("{:?}", self.0[at].name), Rows::Lists(at)))
        };
        if let Some(&at) = open
            .iter()
            .find(|&&at| self.0[at].name == "vector" && matches!(self.0[at].holds, Holds::Lists(_)))
        {
            return Ok(Rows::Lists(at));
        }
        let (real, whole) = (holding(Holds::Numbers(false)), holding(Holds::Numbers(true)));
        // A few numbered columns among more others are no more likely than those.
        let groups = self.numbered(open).into_iter().filter(|(_, group)| {
            group.len() > 1 && (group.len() >= SURE_GROUP || 2 * group.len() >= real.len() + whole.len())
        });
        let groups = groups.map(|(stem, group)| (format!("{stem:?} with a number"), Rows::Spread(group)));
        let mut found: Vec<_> = lists(false).chain(groups).collect();
        if found.is_empty() {
            found.extend(lists(true));
        }
        let text = open.iter().find(|&&at| self.0[at].name.eq_ignore_ascii_case("text"));
        // Whole numbers beside a text may well be its labels or its tokens.
        if let Some(&at) =
            text.filter(|_| !found.is_empty() && real.is_empty() && lists(false).next().is_none())
        {
            found.push((format!("{:?}", self.0[at].name), Rows::Texts(at)));
        }
        match (&found[..], text) {
            ([], Some(&at)) => return Ok(Rows::Texts(at)),
            ([], None) if !real.is_empty() || !whole.is_empty() => {
                ensure!(
                    real.len() + whole.len() > 1 && (real.is_empty() || whole.is_empty()) || open.len() == 1,
                    Invalid,
                    "it is not clear which of {} make the vectors; give them as column, with commas between",
                    listed(&self.names(&[real, whole].concat()))
                );
                return Ok(Rows::Spread([real, whole].concat()));
            }
            _ => {}
        }
        let (names, mut rows): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        the_only(&names, &self.names(open)).map(|()| rows.swap_remove(0))
    }
}
