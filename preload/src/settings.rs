//! The environment's settings. An empty variable counts as unset.

use std::path::PathBuf;
use std::sync::LazyLock;

use graphmem::Policy;
use graphmem::preloading::budget;
use tracing::level_filters::LevelFilter;

use crate::trace::TraceFormat;

pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) budget: u64,
    pub(crate) lenient_frees: bool,
    pub(crate) is_checking: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) trace_format: TraceFormat,
}

/// None if one is wrong. Guessing could break a budget, so then the vendor serves everything.
pub(crate) static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    let level = read("GRAPHMEM_LOG", LevelFilter::WARN, level);
    crate::log::start(*level.as_ref().unwrap_or(&LevelFilter::WARN));
    let settings = level.and_then(|_| {
        read(EAGER, false, is_on)?;
        Ok(Settings {
            policy: read("GRAPHMEM_POLICY", Policy::Packed, policy)?,
            budget: read("GRAPHMEM_BUDGET", u64::MAX, budget)?,
            lenient_frees: read("GRAPHMEM_FREES", true, is_lenient)?,
            is_checking: read("GRAPHMEM_CHECK", false, is_on)?,
            trace_format: read("GRAPHMEM_TRACE_FORMAT", TraceFormat::Csv, trace_format)?,
            trace: std::env::var_os("GRAPHMEM_TRACE").filter(|it| !it.is_empty()).map(Into::into),
        })
    });
    let complain = |why: &String| {
        tracing::error!("{why}. The vendor's allocator is used instead");
        crate::summary::note_left(format!("everything, since {why}"));
    };
    settings.inspect_err(complain).ok()
});

const EAGER: &str = "GRAPHMEM_EAGER";

/// It is read before the others, which a program may still set once it has allocated outside a graph.
/// A wrong value counts as on, so that they are read at once and it is reported.
pub(crate) static IS_EAGER: LazyLock<bool> =
    LazyLock::new(|| read(EAGER, false, is_on).unwrap_or(true));

#[inline]
pub(crate) fn is_checking() -> bool {
    SETTINGS.as_ref().is_some_and(|settings| settings.is_checking)
}

/// Whether the log has `info`, by the environment as it is now.
pub(crate) fn asks_for_info() -> bool {
    read("GRAPHMEM_LOG", LevelFilter::WARN, level).is_ok_and(|level| level >= LevelFilter::INFO)
}

type Parsed<T> = Result<T, &'static str>;

fn read<T>(name: &str, default: T, parse: fn(&str) -> Parsed<T>) -> Result<T, String> {
    let value = std::env::var_os(name).unwrap_or_default();
    match value.to_string_lossy().trim() {
        "" => Ok(default),
        text => {
            parse(&text.to_ascii_lowercase()).map_err(|why| format!("{name} is {text:?}; {why}"))
        }
    }
}

fn policy(text: &str) -> Parsed<Policy> {
    match text {
        "packed" => Ok(Policy::Packed),
        "exact" => Ok(Policy::ExactSize),
        _ => Err("give packed or exact"),
    }
}

fn trace_format(text: &str) -> Parsed<TraceFormat> {
    match text {
        "csv" => Ok(TraceFormat::Csv),
        "dot" => Ok(TraceFormat::Dot),
        _ => Err("give csv or dot"),
    }
}

fn is_on(text: &str) -> Parsed<bool> {
    match text {
        "1" => Ok(true),
        "0" => Ok(false),
        _ => Err("give 1 or 0"),
    }
}

fn is_lenient(text: &str) -> Parsed<bool> {
    match text {
        "lenient" => Ok(true),
        "strict" => Ok(false),
        _ => Err("give lenient or strict"),
    }
}

fn level(text: &str) -> Parsed<LevelFilter> {
    match text {
        "off" | "0" => Ok(LevelFilter::OFF),
        "error" => Ok(LevelFilter::ERROR),
        "warn" => Ok(LevelFilter::WARN),
        "info" | "1" => Ok(LevelFilter::INFO),
        "debug" => Ok(LevelFilter::DEBUG),
        _ => Err("give off, error, warn, info or debug"),
    }
}
