//! What must hold for any file. The fuzzer calls it, and so does a test.

use graphmem::plan::check;
use graphmem::trace::Event;

use crate::input::read;

/// It is refused in one line, or has each buffer's alloc and then its free. Tells whether it was read.
pub(crate) fn try_file(bytes: &[u8]) -> bool {
    let recording = match read(bytes, None, None) {
        Ok(recording) => recording,
        Err(message) => {
            assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
            return false;
        }
    };
    let mut events_of = vec![0; recording.buffers.len()];
    for event in recording.events() {
        let (Event::Alloc(row) | Event::Free(row)) = event;
        assert_eq!(events_of[row], usize::from(event == Event::Free(row)));
        events_of[row] += 1;
    }
    assert!(events_of.iter().all(|&count| count == 2));
    assert!(recording.buffers.iter().all(|it| it.lower < it.upper && it.size > 0));
    if let Ok((plan, _)) = recording.plan(2 << 20) {
        let layout = plan.layout().unwrap();
        assert_eq!(check(&plan, layout.pieces()), Ok(()));
        let peak = plan.peak().unwrap().bytes;
        assert_eq!(recording.peak_bytes(|| Ok::<_, ()>(peak)), Ok(peak));
        assert!(peak <= layout.footprint_bytes());
    }
    true
}

#[test]
fn a_damaged_file_is_read_soundly_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["two-streams.pickle", "last-entries.pickle", "children.dot", "rmm-log.csv"] {
        let file = std::fs::read(format!("tests/command/files/{name}")).unwrap();
        let mut outcomes = [0, 0];
        for _ in 0..500 {
            let (mut bytes, at) = (file.clone(), random.usize(..file.len()));
            match random.u8(..3) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at] = file[random.usize(..file.len())],
                _ => drop(bytes.drain(at..file.len().min(at + random.usize(..64)))),
            }
            outcomes[usize::from(try_file(&bytes))] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 0), "{name}: {outcomes:?}");
    }
}
