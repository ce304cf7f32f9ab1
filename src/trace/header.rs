//! What each column of a trace means.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Id,
    Lower,
    Upper,
    /// The last step at which the buffer is live.
    End,
    Size,
    Alignment,
    /// One that would change the result, and why it cannot be honoured.
    Refused(&'static str),
    Other,
}

impl Column {
    pub(super) fn is_required(self) -> bool {
        matches!(self, Self::Lower | Self::Upper | Self::End | Self::Size)
    }

    fn named(name: &str) -> Self {
        let letters = name.chars().filter(|letter| letter.is_alphanumeric());
        match letters.flat_map(char::to_lowercase).collect::<String>().as_str() {
            "id" | "buffer" | "bufferid" => Self::Id,
            "lower" | "start" | "begin" => Self::Lower,
            "upper" => Self::Upper,
            "end" => Self::End,
            "size" | "sizebytes" | "sizeinbytes" | "sizeb" => Self::Size,
            "alignment" | "align" => Self::Alignment,
            "gaps" => Self::Refused(
                "a buffer keeps its memory from its alloc to its free; split the row at each gap, or remove the column",
            ),
            "offset" => Self::Refused(
                "buffers cannot be pinned to offsets; remove the column to have them placed anew",
            ),
            "unit" | "units" | "sizeunit" => {
                Self::Refused("sizes are read as bytes; convert them, and remove the column")
            }
            _ => Self::Other,
        }
    }
}

pub(super) struct Header {
    pub(super) names: Vec<String>,
    pub(super) columns: Vec<Column>,
}

impl Header {
    pub(super) fn new(names: Vec<String>) -> Self {
        Self { columns: names.iter().map(|name| Column::named(name)).collect(), names }
    }

    pub(super) fn position(&self, column: Column) -> Option<usize> {
        self.columns.iter().position(|&other| other == column)
    }

    /// The required columns that it lacks.
    pub(super) fn missing(&self) -> Vec<&'static str> {
        let has = |column| self.position(column).is_some();
        let required = [
            ("lower", has(Column::Lower)),
            ("upper", has(Column::Upper) || has(Column::End)),
            ("size", has(Column::Size)),
        ];
        required.into_iter().filter(|(_, present)| !present).map(|(name, _)| name).collect()
    }

    /// Two columns that give the same thing.
    pub(super) fn clash(&self) -> Option<(&str, &str)> {
        use Column::{End, Id, Lower, Size, Upper};
        [[Id; 2], [Lower; 2], [Upper, End], [Size; 2]].into_iter().find_map(|kinds| {
            let mut named =
                self.names.iter().zip(&self.columns).filter(|(_, column)| kinds.contains(column));
            Some((named.next()?.0.as_str(), named.next()?.0.as_str()))
        })
    }
}
