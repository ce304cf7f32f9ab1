//! What a node's label says of it.

use std::collections::HashMap;

pub(super) enum Role {
    /// `device` is None for the host's memory.
    Alloc {
        address: u64,
        size: u64,
        device: Option<u32>,
    },
    Free {
        address: u64,
    },
    /// An alloc or a free with no parameters.
    Undescribed,
    /// It runs these graphs, by position: a child, or a conditional node's bodies. Other work has none.
    Work(Vec<usize>),
}

impl Role {
    /// A verbose label is a table, in which a row of names comes before a row of values:
    /// `{MEM_ALLOC | ... | {{bytesize | dptr} | {4096 | 0x304000000}}}`. A plain one has the node's
    /// number, and then its kind.
    pub(super) fn of(label: &str, graphs: &HashMap<&str, usize>) -> Self {
        let cells =
            label.split(['{', '}', '|', '\n', '\r']).map(str::trim).filter(|it| !it.is_empty());
        let kind = cells.clone().take(2).find(|&cell| matches!(cell, "MEM_ALLOC" | "MEM_FREE"));
        let after =
            |name: &'static str| cells.clone().skip_while(move |&cell| cell != name).skip(1);
        let address = |cell: &str| u64::from_str_radix(cell.strip_prefix("0x")?, 16).ok();
        let alloc = || {
            let mut values = after("dptr");
            let (size, address) = (values.next()?.parse().ok()?, address(values.next()?)?);
            // The values of `allocType` and `handleTypes` come first.
            let mut location = after("id").skip(2);
            let device = match location.next() {
                None => Some(0),
                Some(place) if place.starts_with("HOST") => None,
                Some(_) => Some(location.next()?.parse().ok()?),
            };
            Some(Self::Alloc { address, size, device })
        };
        let free = || Some(Self::Free { address: address(after("dptr").next()?)? });
        match kind {
            Some("MEM_ALLOC") => alloc().unwrap_or(Self::Undescribed),
            Some(_) => free().unwrap_or(Self::Undescribed),
            None => Self::Work(cells.filter_map(|cell| graphs.get(cell).copied()).collect()),
        }
    }
}
