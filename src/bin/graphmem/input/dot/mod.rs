//! A graph as `cudaGraphDebugDotPrint` and `hipGraphDebugDotPrint` write it, or the preload library.

mod flatten;
mod label;
mod syntax;

use std::collections::BTreeMap;

use layout::gv::{Lexer, Token};
use rangemap::RangeSet;

use self::label::Role;
use self::syntax::Dump;
use super::{Parsed, choose_device};
use crate::recording::{Original, Recording};

const WITH_THE_LIBRARY: &str = "graphmem run --trace DIRECTORY --trace-format dot -- PROGRAM";

/// The unit in which CUDA maps memory.
const CUDA_PAGE: u64 = 2 << 20;

pub(super) fn starts(text: &str) -> bool {
    let mut lexer = Lexer::from_string(text);
    let mut first = lexer.next_token();
    if matches!(first, Token::StrictKW) {
        first = lexer.next_token();
    }
    matches!(
        [first, lexer.next_token(), lexer.next_token()],
        [Token::DigraphKW, Token::OpenBrace, _]
            | [Token::DigraphKW, Token::Identifier(_), Token::OpenBrace]
    )
}

pub(super) fn read(text: &str, device: Option<u32>) -> Parsed<Recording> {
    let dump = Dump::parse(text)?;
    let mut counts = BTreeMap::new();
    for role in dump.roles() {
        match role {
            Role::Alloc { device: Some(device), .. } => *counts.entry(*device).or_insert(0) += 1,
            Role::Undescribed => {
                return Err(format!(
                    "this dump has no sizes. On CUDA, make it with cudaGraphDebugDotFlagsVerbose. ROCm prints none with any flag, so there use: {WITH_THE_LIBRARY}"
                ));
            }
            _ => {}
        }
    }
    if counts.is_empty() {
        return Err(format!(
            "this graph has no alloc nodes as cudaGraphDebugDotPrint writes them. PyTorch makes them only with PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync, and otherwise its memory snapshot tells more. Under the preload library, use: {WITH_THE_LIBRARY}"
        ));
    }
    let device = choose_device(&Vec::from_iter(counts), device)?;
    let original = (!dump.is_graphmems).then(|| original(&dump, device));
    Ok(Recording { original, ..flatten::flatten(&dump, device)? })
}

/// Within a graph CUDA reuses memory only by reusing addresses, so it needs every page that they touch.
fn original(dump: &Dump, chosen: u32) -> Original {
    let mut pages = RangeSet::new();
    for role in dump.roles() {
        if let &Role::Alloc { address, size: size @ 1.., device } = role
            && device == Some(chosen)
        {
            pages.insert(address / CUDA_PAGE..address.saturating_add(size - 1) / CUDA_PAGE + 1);
        }
    }
    let count: u64 = pages.iter().map(|run| run.end - run.start).sum();
    Original { allocator: "CUDA", bytes: count.saturating_mul(CUDA_PAGE) }
}
