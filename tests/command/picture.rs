//! `graphmem plan --svg`.

use std::fs;

use roxmltree::Document;

use crate::{MODEL, text};

fn draw(trace: &str, input: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("picture.svg");
    text(&["plan", trace, "--svg", path.to_str().unwrap()], input);
    fs::read_to_string(path).unwrap()
}

fn titles(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    assert!(document.descendants().any(|node| node.attribute("id") == Some("peak")));
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    titles.map(|node| node.text().unwrap().to_owned()).collect()
}

#[test]
fn every_buffer_is_named_on_hover() {
    let rows = fs::read_to_string(MODEL).unwrap().lines().count() - 1;
    assert_eq!(titles(&draw(MODEL, "")).len(), rows);
}

#[test]
fn an_id_stays_text() {
    let svg = draw("-", "id,lower,upper,size\n</title><script>&amp;]]>\u{1},0,1,8\n");
    assert_eq!(titles(&svg), ["</title><script>&amp;]]>\u{fffd}: 8 B, steps 0..1"]);
}

#[test]
fn extreme_traces_are_drawn_with_finite_numbers() {
    for rows in [
        "",
        "a,9000000000000000000,9000000000000000001,1\n",
        "a,0,9000000000000000000,17592186044416\n",
    ] {
        let svg = draw("-", &format!("id,lower,upper,size\n{rows}"));
        assert_eq!(titles(&svg).len(), rows.lines().count());
        assert!(svg.len() < 5000 && !svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}
