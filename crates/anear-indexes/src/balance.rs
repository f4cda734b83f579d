//! How evenly rows are spread over lists.

use crate::Health;

/// `imbalance` is FAISS's: the length of a row's own list on average, over the mean length.
pub(crate) fn of_lists(lengths: impl Iterator<Item = usize>) -> Health {
    let lengths: Vec<f64> = lengths.map(|length| length as f64).collect();
    let (total, count) = (lengths.iter().sum::<f64>().max(1.0), lengths.len().max(1) as f64);
    Health::from([
        ("least_list".into(), lengths.iter().copied().fold(total, f64::min)),
        ("mean_list".into(), total / count),
        ("most_list".into(), lengths.iter().copied().fold(0.0, f64::max)),
        (
            "imbalance".into(),
            lengths.iter().map(|length| length * length).sum::<f64>() * count / (total * total),
        ),
    ])
}
