//! From records to rows.

use rustc_hash::FxHashMap;

use super::header::Column;
use super::records::Sheet;
use super::{Error, Row, number};
use crate::plan::ALIGNMENT;

pub(super) fn read(text: &str) -> Result<Vec<Row>, Error> {
    let sheet = Sheet::find(text)?;
    if let Some((a, b)) = sheet.header.clash() {
        let cause =
            format!("the columns {} and {} give the same thing; keep one", quote(a), quote(b));
        return Err(Error::Malformed { line: sheet.header_line, cause });
    }
    let mut rows = Vec::new();
    let mut lines: FxHashMap<String, u64> = FxHashMap::default();
    let mut total = 0u64;
    // The first row that begins with `#`, and whether any row does not.
    let (mut hashed, mut any_plain) = (None, false);
    for record in sheet.records() {
        let (line, fields) = record?;
        let is_rule = |field: &String| field.chars().all(|letter| "-:=`".contains(letter));
        if fields.iter().all(is_rule) || fields == sheet.header.names {
            continue;
        }
        let fault = |cause| Error::Malformed { line, cause };
        let is_hashed = fields[0].starts_with('#');
        let has_numbers =
            || fields[1..].iter().filter(|field| number::parse(field, true).is_ok()).count() >= 2;
        if is_hashed && (sheet.delimiter == b' ' && fields[0] == "#" || !has_numbers()) {
            continue;
        }
        let Some(row) = row(&sheet, &fields, rows.len()).map_err(fault)? else {
            continue;
        };
        hashed = hashed.or(is_hashed.then_some(line));
        any_plain |= !is_hashed;
        if let Some(first) = lines.insert(row.id.clone(), line) {
            return Err(fault(format!(
                "the id {} is already used on line {first}; give each buffer its own",
                quote(&row.id)
            )));
        }
        if row.size == total && is_total(&row, &rows) {
            return Err(fault(format!(
                "{} looks like the total of the rows above, not a buffer; remove the row, or rename it",
                quote(&row.id)
            )));
        }
        let sum = total.checked_add(row.size);
        total = sum.ok_or_else(|| {
            fault("the sizes so far add up to more than 64 bits hold; check this one".to_owned())
        })?;
        rows.push(row);
    }
    if let Some(line) = hashed.filter(|_| any_plain) {
        let cause =
            "this could be a comment, or a buffer whose id begins with #; remove the line or the #"
                .to_owned();
        return Err(Error::Malformed { line, cause });
    }
    Ok(rows)
}

/// Whether a row whose size is the sum of those above is their total, and not a buffer.
fn is_total(row: &Row, above: &[Row]) -> bool {
    let label = row.id.to_lowercase();
    let first_word = label.split(' ').next().unwrap_or_default();
    // `sum_1` and `total_loss` are a program's names.
    if first_word.contains(|letter: char| letter == '_' || letter.is_ascii_digit()) {
        return false;
    }
    let sum_of = |step: fn(&Row) -> u64| above.iter().map(step).map(u128::from).sum::<u128>();
    let steps = (u128::from(row.lower), u128::from(row.upper));
    let adds_their_steps = steps == (sum_of(|it| it.lower), sum_of(|it| it.upper));
    let spans_them = above.iter().all(|it| row.lower <= it.lower && it.upper <= row.upper);
    let follows_several = above.len() > 1;
    if label.contains("total") {
        return follows_several || spans_them;
    }
    // So is `sum`, whose result is often as large as its input. Only the steps tell it from a total.
    label.starts_with("sum") && (adds_their_steps || (follows_several && spans_them))
}

/// `None` for a row of size 0. Where there is no column of ids, `index` serves as one.
fn row(sheet: &Sheet, fields: &[String], index: usize) -> Result<Option<Row>, String> {
    let header = &sheet.header;
    if let Some(extra) = fields.iter().skip(header.names.len()).find(|field| !field.is_empty()) {
        return Err(format!(
            "{} is in a column that the header does not name; name it, or quote values that hold the separator",
            quote(extra)
        ));
    }
    let field = |at: usize| fields.get(at).map_or("", String::as_str);
    let value = |at: usize| {
        let parsed = number::parse(field(at), sheet.delimiter == b',');
        parsed.map_err(|fault| format!("{} {} {fault}", header.names[at], quote(field(at))))
    };
    let mut row = Row { id: String::new(), lower: 0, upper: 0, size: 0, alignment: ALIGNMENT };
    if let Some(at) = header.position(Column::Size) {
        row.size = value(at)?;
    }
    if row.size == 0 {
        return Ok(None);
    }
    for (at, &column) in header.columns.iter().enumerate() {
        let is_blank = field(at).is_empty();
        match column {
            Column::Id if is_blank => {
                return Err("the id is empty; give each buffer its own".to_owned());
            }
            Column::Id => row.id = field(at).to_owned(),
            Column::Lower => row.lower = value(at)?,
            Column::Upper => row.upper = value(at)?,
            Column::End => {
                row.upper =
                    value(at)?.checked_add(1).ok_or("end is too large; number the steps from 0")?
            }
            Column::Alignment if !is_blank => {
                let alignment = value(at)?.max(1);
                if !alignment.is_power_of_two() {
                    return Err(format!(
                        "alignment {} cannot be kept; give a power of two, or remove the column",
                        quote(field(at))
                    ));
                }
                row.alignment = row.alignment.max(alignment);
            }
            Column::Refused(why) if !is_blank => {
                return Err(format!(
                    "{} {} cannot be kept: {why}",
                    header.names[at],
                    quote(field(at))
                ));
            }
            Column::Size | Column::Alignment | Column::Refused(_) | Column::Other => {}
        }
    }
    if row.id.is_empty() {
        row.id = index.to_string();
    }
    let Row { lower, upper, .. } = row;
    match header.position(Column::End) {
        _ if lower < upper => Ok(Some(row)),
        Some(_) => Err(format!(
            "end {} is below lower {lower}; end is the last step at which the buffer is live",
            upper - 1
        )),
        None => Err(format!(
            "upper {upper} is not above lower {lower}; upper is the first step after the buffer's life (name the column end if it is the last step of it)"
        )),
    }
}

/// A value for a message: escaped, and cut short if it is long.
fn quote(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((at, _)) => format!("{:?}...", &text[..at]),
        None => format!("{text:?}"),
    }
}
