//! Traces as people save them.

use fastrand::Rng;
use graphmem::plan::{Policy, check};
use graphmem::trace::{Error, Event, Trace};

const CLEAN: &str = "id,lower,upper,size\na,0,2,4096\nb,2,5,1048576\n";

fn read(bytes: impl AsRef<[u8]>) -> Result<Trace, Error> {
    Trace::read(bytes.as_ref())
}

#[test]
fn untidy_files_read_as_the_clean_one() {
    let clean = read(CLEAN).unwrap();
    let rows: Vec<_> =
        clean.rows().iter().map(|row| (&*row.id, row.lower, row.upper, row.size)).collect();
    assert_eq!(rows, [("a", 0, 2, 4096), ("b", 2, 5, 1 << 20)]);

    let mut variants: Vec<String> =
        [";", "\t", " | ", "   ", " , "].map(|it| CLEAN.replace(',', it)).into();
    variants.extend(["\r\n", "\r", "\n\n", ",,\n", "\n,,,\n"].map(|it| CLEAN.replace('\n', it)));
    variants.extend(
        ["\u{feff}", "sep=,\n", "Lower and upper size limits\n\n"].map(|it| format!("{it}{CLEAN}")),
    );
    variants.extend(["# the end\n", "z,7,7,0\n", "\x1a"].map(|it| format!("{CLEAN}{it}")));
    variants.extend(
        ["4096.0", "4096.000", "\"4,096\"", "4 096", "+04096", "4.096e3", " \"4096\""]
            .map(|it| CLEAN.replace("4096", it)),
    );
    variants.extend([
        "Size (bytes),Note,UPPER,Id,Lower\n4096,\"two\nlines\",2,a,0\n1048576,,5,b,2",
        "buffer_id,start,end,size,alignment,gaps,offset,hint\na,0,1,4096,64,,,0\nb,2,4,1048576,1,,,-1\n",
        "id;lower;upper;size\na;0;2,0;4096,00\nb;2;5;1.048.576\n",
    ].map(String::from));
    for text in variants {
        assert_eq!(read(&text).unwrap(), clean, "{text:?}");
    }
    for mark in ["", "\u{feff}"] {
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let encoded: Vec<u8> =
                format!("{mark}{CLEAN}").encode_utf16().flat_map(bytes).collect();
            assert_eq!(read(encoded).unwrap(), clean);
        }
    }
    for bytes in [u32::to_le_bytes, u32::to_be_bytes] {
        let encoded: Vec<u8> =
            format!("\u{feff}{CLEAN}").chars().map(u32::from).flat_map(bytes).collect();
        assert_eq!(read(encoded).unwrap(), clean);
    }
    assert_eq!(read(b"id,lower,upper,size\ncaf\xe9,0,1,8").unwrap().rows()[0].id, "caf\u{e9}");
}

#[test]
fn a_fault_is_reported_with_its_line_and_cause() {
    let row = |row: &str| format!("title\r\n{CLEAN}\n{row}\n");
    let faults = [
        (String::new(), 1, "empty"),
        ("a,0,2,4096\n".into(), 1, "no header"),
        ("\nid,lower,upper,size (MB)\n".into(), 2, "no column named size"),
        ("id,lower,upper,end,size\n".into(), 1, "\"upper\" and \"end\""),
        ("id,lower,end,size\na,3,2,8\n".into(), 2, "end 2 is below lower 3"),
        ("id,lower,upper,size,alignment\na,0,1,8,1000\n".into(), 2, "alignment \"1000\""),
        ("id,lower,upper,size,gaps\na,0,9,8,2-3\n".into(), 2, "gaps \"2-3\""),
        ("id,lower,upper,size,offset\na,0,9,8,0\n".into(), 2, "offset \"0\""),
        ("id,lower,upper,size,note\na,0,9,8,\"x\nb,0,9,8,y\n".into(), 2, "never closed"),
        ("id,lower,upper,size,note\na,0,9,8,\"\nb,0,9,8,\"\n".into(), 2, "more than one row"),
        (row("\"c,0,1,8\n\"d,0,1,8"), 6, "more than one row"),
        (row("a,0,1,8"), 6, "already used on line 3"),
        (row(",0,1,8"), 6, "id is empty"),
        (row("c,4,4,8"), 6, "upper 4 is not above lower 4"),
        (row("c,0,1"), 6, "size \"\" is empty"),
        (row("c,0,1,4,096"), 6, "header does not name"),
        (row("c,-1,1,8"), 6, "negative"),
        (row("c,0,1,1.5"), 6, "not a whole number"),
        (row("c,0,1,4.000"), 6, "thousands separator"),
        (row("c,0,1,1.05E+06"), 6, "lost digits"),
        (row("c,0,1,4 MB"), 6, "not a number"),
        (row("c,0,1,18446744073709551616"), 6, "too large"),
        (row("c,0,1,18446744073709551615"), 6, "add up"),
        (row("Total,2,7,1052672"), 6, "total of the rows above"),
        (row("#c,0,1,8"), 6, "could be a comment"),
    ];
    for (text, line, cause) in faults {
        let message = read(&text).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("line {line}: ")) && message.contains(cause),
            "{text:?}: {message}"
        );
    }
}

#[test]
fn an_operators_name_is_not_taken_for_a_total() {
    for id in ["sum", "Sum", "sum_1", "Sum0", "total_loss", "summed", "sum.backward"] {
        for life in ["1,3", "0,9"] {
            let trace = read(format!("id,lower,upper,size\nx,0,2,64\n{id},{life},64\n")).unwrap();
            assert_eq!((trace.rows().len(), trace.peak_live_bytes()), (2, 128), "{id}");
        }
    }
    assert_eq!(read("id,lower,upper,size\nx,0,2,64\ntotal,1,3,64\n").unwrap().rows().len(), 2);
    let joined = read("id,lower,upper,size\nx,0,2,64\ny,0,2,64\nsum,1,3,128\n").unwrap();
    assert_eq!(joined.peak_live_bytes(), 256);
}

#[test]
fn a_row_of_totals_is_refused() {
    for total in ["Total,0,1", "Grand total:,0,5", "Sum,2,7", "SUM (bytes),0,5"] {
        let message = read(format!("{CLEAN}{total},1052672\n")).unwrap_err().to_string();
        assert!(message.starts_with("line 4: ") && message.contains("total of"), "{message}");
    }
}

#[test]
fn rows_above_the_header_are_refused_with_their_line() {
    let cases = [
        ("weights,0,9,8589934592\nkv,0,9,4294967296\n", 1),
        ("id,lower,upper,bytes\nweights,0,9,8589934592\n", 2),
        ("A title\r\n\r\nbytes;from;to;op;name\r\n64;0;9;conv;w\r\n", 4),
        ("name from to bytes\nweights   0   9   64\n", 2),
        ("weights,0,9,8 GiB\n", 1),
        ("\"weights, first\",0,9,\"4,096\"\n", 1),
        ("#7,0,9,64\n", 1),
        ("id,lower,size\nx,0,64\n", 2),
        ("x,-1,2,64\n", 1),
        ("id;lower;upper;bytes\nx;0;2;12 GiB\n", 2),
        ("id dtype lower upper bytes\nx f32 0 2 64\n", 2),
        ("first layer,0,9,64\n", 1),
    ];
    for (above, line) in cases {
        let message = read(format!("{above}{CLEAN}")).unwrap_err().to_string();
        let header = format!("on line {}", above.lines().count() + 1);
        assert!(message.starts_with(&format!("line {line}: ")), "{above:?}: {message}");
        assert!(message.contains(&header), "{above:?}: {message}");
    }
}

#[test]
fn a_title_may_have_numbers() {
    for title in [
        "Run 3 of 10, batch 32, 2024-05-06 10:30",
        "batch,32,,",
        "# shape,3,224,224",
        "#shape: 8,3,224,224",
        "Batch sizes 1, 2, 4, 8",
        "Trace of resnet50 with input (8, 3, 224, 224, fp16)",
    ] {
        assert_eq!(read(format!("{title}\n{CLEAN}")).unwrap(), read(CLEAN).unwrap(), "{title}");
    }
}

#[test]
fn a_failing_input_is_an_io_error() {
    struct Broken;
    impl std::io::Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::ErrorKind::BrokenPipe.into())
        }
    }
    assert!(matches!(Trace::read(Broken), Err(Error::Io(_))));
}

#[test]
fn frees_come_before_the_allocs_of_the_same_step() {
    use Event::{Alloc, Free};
    let trace = read("id,lower,upper,size\na,2,3,1\nb,0,2,10\nc,0,3,100\n").unwrap();
    assert_eq!(trace.events(), [Alloc(1), Alloc(2), Free(1), Alloc(0), Free(0), Free(2)]);
    assert_eq!(trace.peak_live_bytes(), 110);
}

#[test]
fn a_damaged_file_is_refused_or_plans_soundly() {
    let mut rng = Rng::with_seed(1);
    let mut planned = 0;
    for _ in 0..5000 {
        let mut bytes = CLEAN.as_bytes().to_vec();
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..bytes.len());
            match rng.u8(..4) {
                0 => drop(bytes.remove(at)),
                1 => bytes[at] = rng.u8(..),
                _ => bytes.insert(at, *rng.choice(b"0199.,;e-\"\n# \0").unwrap()),
            }
        }
        if let Some((plan, _)) =
            read(bytes).ok().and_then(|trace| trace.plan(4096, Policy::Packed).ok())
        {
            assert_eq!(check(&plan, plan.layout().unwrap().pieces()), Ok(()));
            planned += 1;
        }
    }
    assert!(planned > 100);
}
