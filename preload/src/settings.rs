//! The environment's settings. An empty variable counts as unset.

use std::path::PathBuf;
use std::sync::LazyLock;

use graphmem::Policy;
use tracing::level_filters::LevelFilter;

pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) budget: u64,
    pub(crate) lenient_frees: bool,
    pub(crate) trace: Option<PathBuf>,
}

/// None if one is wrong. Guessing could break a budget, so then the vendor serves everything.
pub(crate) static SETTINGS: LazyLock<Option<Settings>> = LazyLock::new(|| {
    let level = read("GRAPHMEM_LOG", LevelFilter::WARN, level);
    crate::log::start(*level.as_ref().unwrap_or(&LevelFilter::WARN));
    let settings = level.and_then(|_| {
        Ok(Settings {
            policy: read("GRAPHMEM_POLICY", Policy::Packed, policy)?,
            budget: read("GRAPHMEM_BUDGET", u64::MAX, bytes)?,
            lenient_frees: read("GRAPHMEM_FREES", true, is_lenient)?,
            trace: std::env::var_os("GRAPHMEM_TRACE").filter(|it| !it.is_empty()).map(Into::into),
        })
    });
    settings
        .inspect_err(|why| tracing::error!("{why}. The vendor's allocator is used instead"))
        .ok()
});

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

fn bytes(text: &str) -> Parsed<u64> {
    const FORM: &str = "give whole bytes, or a number with K, M, G or T, such as 512M or 1.5GiB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let scale: u128 = match unit {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "t" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(FORM),
    };
    let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
    if scale == 1 && !fraction.is_empty() {
        return Err(FORM);
    }
    let digits: u64 = format!("{whole}{fraction}").parse().map_err(|_| FORM)?;
    let divisor = 10u128.checked_pow(fraction.len() as u32).ok_or(FORM)?;
    match u64::try_from(u128::from(digits) * scale / divisor) {
        Ok(0) => Err("no graph fits in that; unset it for no budget"),
        Ok(bytes) => Ok(bytes),
        Err(_) => Err("that is more than 64 bits can count"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_budget_is_read_with_its_unit() {
        let cases =
            [("4096", 4096), ("512m", 512 << 20), ("1.5 gib", 3 << 29), ("2gb", 2_000_000_000)];
        for (text, bytes) in cases {
            assert_eq!(super::bytes(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn a_doubtful_budget_is_refused() {
        for text in ["0", "-1", "4.000", "1,5g", "g", "1e9", "50%", "1.2.3m", "99999999999t", "1é"]
        {
            assert!(super::bytes(text).is_err(), "{text}");
        }
    }
}
