//! From bytes to text, in the encodings that editors and spreadsheets write.

/// The text, with no byte-order mark and with `\n` for every line ending.
pub(super) fn decode(bytes: &[u8]) -> String {
    // With no mark, the zero bytes of a leading ASCII character give the encoding away.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            // Some single-byte code page. Latin-1 keeps different ids different, whichever it is.
            Err(_) => {
                let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
                bytes.iter().copied().map(char::from).collect()
            }
        },
    };
    let text = text.trim_end_matches(['\0', '\x1a']).replace('\u{feff}', "");
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let (units, rest) = bytes.as_chunks();
    let units: Vec<u16> = units.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units) + damage(rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> String {
    let (units, rest) = bytes.as_chunks();
    let letter = |&bytes| char::from_u32(unit(bytes)).unwrap_or(char::REPLACEMENT_CHARACTER);
    units.iter().map(letter).collect::<String>() + damage(rest)
}

/// Half a character at the end must not pass for a shorter number.
fn damage(rest: &[u8]) -> &'static str {
    if rest.trim_ascii().is_empty() { "" } else { "\u{fffd}" }
}
