//! From CSV to rows.

use std::io::Read;

use super::{Error, Row};

pub(super) fn read(input: impl Read) -> Result<Vec<Row>, Error> {
    let mut rows = Vec::new();
    for (line, record) in (2..).zip(csv::Reader::from_reader(input).records()) {
        let bad = |cause: String| Error::Malformed { line, cause };
        let record = record.map_err(|error| bad(error.to_string()))?;
        let number = |at| {
            record
                .get(at)
                .unwrap_or("")
                .parse::<u64>()
                .map_err(|error| bad(error.to_string()))
        };
        let row = Row {
            id: record[0].to_owned(),
            lower: number(1)?,
            upper: number(2)?,
            size: number(3)?,
        };
        if row.upper <= row.lower {
            return Err(bad("upper must be above lower".into()));
        }
        rows.extend((row.size > 0).then_some(row));
    }
    Ok(rows)
}
