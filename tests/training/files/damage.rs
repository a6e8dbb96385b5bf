//! Files that are damaged, and saves that fail.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wengert::prelude::*;

use crate::support::state;

fn small() -> Vec<u8> {
    let (mut params, mut adam) = (Params::new(0), Adam::new(0.1));
    let w = params.normal::<f32>("w", &[2, 1], 1.0);
    adam.step(&mut params, |tape| tape.param(w).sum()).unwrap();
    state(&params, &adam)
}

pub fn with_header(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()
}

#[test]
fn every_cut_and_every_flipped_bit_is_refused() {
    let mut params = Params::new(0);
    params.normal::<f32>("w", &[2, 1], 1.0);
    for bytes in [small(), Checkpoint::new(&params).with_metadata("epoch", 3).to_bytes().unwrap()] {
        assert!(Checkpoint::from_bytes(&bytes).is_ok());
        assert!(Checkpoint::from_bytes(&[&bytes[..], &[0]].concat()).is_err());
        for position in 0..bytes.len() {
            assert!(Checkpoint::from_bytes(&bytes[..position]).is_err(), "cut at {position}");
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[position] ^= 1 << bit;
                assert!(Checkpoint::from_bytes(&flipped).is_err(), "bit {bit} of byte {position}");
            }
        }
    }
}

#[test]
fn a_header_that_claims_more_than_the_file_holds_is_refused() {
    let tensor = |i: u64, len: u64| {
        format!(r#""{i}":{{"dtype":"U8","shape":[{len}],"data_offsets":[{},{}]}}"#, i * len, (i + 1) * len)
    };
    let nearly_all_memory: Vec<_> = (0..8).map(|i| tensor(i, (1 << 61) - 1)).collect();
    for bytes in [
        u64::MAX.to_le_bytes().into(),
        1_000_000_u64.to_le_bytes().into(),
        with_header(&format!("{{{}}}", tensor(0, 1 << 50))),
        with_header(&format!("{{{}}}", nearly_all_memory.join(","))),
        with_header(r#"{"w":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}}"#),
        with_header(&format!(r#"{{"w":{}"#, "[".repeat(100_000))),
    ] {
        assert!(matches!(Checkpoint::from_bytes(&bytes), Err(CheckpointError::Damaged(_))));
    }
}

#[test]
fn a_header_is_accepted_only_if_its_tensors_fill_the_file_once() {
    let file = |tensors: &[(&str, &str, &str, &str)]| {
        let describe = |(name, dtype, shape, offsets): &(_, _, _, _)| {
            format!(r#","{name}":{{"dtype":"{dtype}","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
        };
        let header = format!(r#"{{"__metadata__":null{}}}  "#, String::from_iter(tensors.iter().map(describe)));
        [with_header(&header), vec![0; 8]].concat()
    };
    let first = ("a", "F32", "1", "0,4");
    let good = file(&[("b", "F16", "2,1", "4,8"), ("empty", "F64", "0,3", "4,4"), first]);
    let opened = Checkpoint::from_bytes(&good).unwrap();
    assert_eq!(Vec::from_iter(opened.shapes()), [("a", &[1][..]), ("b", &[2, 1]), ("empty", &[0, 3])]);
    for second in [
        ("a", "F32", "1", "4,8"),
        ("b", "F32", "1", "0,4"),
        ("b", "U8", "3", "5,8"),
        ("b", "U8", "4", "8,4"),
        ("b", "F32", "2", "4,8"),
        ("b", "F4", "9", "4,8"),
        ("b", "U8", "4611686018427387905,4", "4,8"),
    ] {
        let file = file(&[first, second]);
        assert!(safetensors::SafeTensors::deserialize(&file).is_err(), "{second:?}");
        assert!(matches!(Checkpoint::from_bytes(&file), Err(CheckpointError::Damaged(_))), "{second:?}");
    }
}

#[test]
fn a_tensor_is_described_as_the_safetensors_crate_requires() {
    let agreed = |fields: &str, bytes: usize| {
        let file = [with_header(&format!(r#"{{"w":{{{fields}}}}}"#)), vec![0; bytes]].concat();
        let is_accepted = Checkpoint::from_bytes(&file).is_ok();
        assert_eq!(is_accepted, safetensors::SafeTensors::deserialize(&file).is_ok(), "{fields}");
        is_accepted
    };
    let names = "BOOL F4 F6_E2M3 F6_E3M2 U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ I16 U16 F16 BF16 I32 U32 F32 \
                 C64 F64 I64 U64";
    for name in names.split(' ') {
        let fits =
            |&bytes: &usize| agreed(&format!(r#""dtype":"{name}","shape":[8],"data_offsets":[0,{bytes}]"#), bytes);
        assert_eq!([4, 6, 8, 16, 32, 64].into_iter().filter(fits).count(), 1, "{name}");
    }
    assert!(agreed(r#""data_offsets":[0,1],"more":{"a":[]},"sh\u0061pe":[],"dtype":"U8""#, 1));
    for fields in [
        r#""shape":[],"data_offsets":[0,1]"#,
        r#""dtype":"U8","data_offsets":[0,1]"#,
        r#""dtype":"U8","shape":[]"#,
        r#""dtype":"u8","shape":[],"data_offsets":[0,1]"#,
        r#""dtype":"U8","shape":[],"shape":[],"data_offsets":[0,1]"#,
        r#""dtype":"U8","shape":[],"data_offsets":[0,1,1]"#,
    ] {
        assert!(!agreed(fields, 1), "{fields}");
    }
}

#[test]
fn a_step_count_that_would_overflow_is_refused() {
    let metadata = [("format", "1"), ("optimizer", "Adam"), ("seed", "0"), ("steps", "STEPS"), ("streams", "0")];
    let resume = |steps: u64| {
        let mut metadata = Vec::from(
            metadata.map(|(key, value)| [format!("__wengert__.{key}"), value.replace("STEPS", &steps.to_string())]),
        );
        let fields = metadata.iter().flatten();
        let covered = fields.flat_map(|text| (text.len() as u64).to_le_bytes().into_iter().chain(text.bytes()));
        let checksum = crc32fast::hash(&Vec::from_iter(covered));
        metadata.push(["__wengert__.checksum".into(), format!("{checksum:08x}")]);
        let metadata = serde_json::Map::from_iter(metadata.into_iter().map(|[key, value]| (key, value.into())));
        let file = with_header(&serde_json::json!({ "__metadata__": metadata }).to_string());
        Checkpoint::from_bytes(&file).unwrap().resume(&mut Params::new(0), &mut Adam::new(0.1))
    };
    assert!(resume(1 << 62).is_ok());
    assert!(matches!(resume(u64::MAX), Err(CheckpointError::Damaged(_))));
}

#[test]
fn a_later_format_is_told_from_damage() {
    let error = Checkpoint::from_bytes(&with_header(r#"{"__metadata__":{"__wengert__.format":"2"}}"#)).unwrap_err();
    assert!(matches!(error, CheckpointError::UnknownFormat(format) if format == "2"));
}

#[test]
fn a_save_that_fails_leaves_the_old_file_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let (path, good) = (folder.path().join("run"), Checkpoint::from_bytes(&small()).unwrap());
    good.save(&path).unwrap();
    let unreadable = good.clone().with_metadata("text", "x".repeat(100_000_000));
    assert!(matches!(unreadable.save(&path), Err(CheckpointError::HeaderTooLarge(_))));
    for place in [folder.path().join("no/such/folder"), folder.path().into()] {
        assert!(good.save(&place).unwrap_err().to_string().contains(place.to_str().unwrap()));
        assert!(matches!(Checkpoint::open(&place), Err(CheckpointError::Io { .. })));
    }
    assert_eq!(Checkpoint::open(&path).unwrap(), good);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_reader_never_meets_half_a_save() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut params, done) = (folder.path().join("run"), Params::new(0), AtomicBool::new(false));
    params.normal::<f32>("w", &[100_000], 1.0);
    params.save(&path).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let saved = (0..20).try_for_each(|_| params.save(&path));
            done.store(true, Relaxed);
            saved.unwrap();
        });
        let mut copy = params.clone();
        while !done.load(Relaxed) {
            copy.load(&path).unwrap();
        }
    });
}

#[cfg(unix)]
#[test]
fn saving_keeps_a_link_and_the_files_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    Checkpoint::from_bytes(&small()).unwrap().save(&link).unwrap();
    assert!(link.is_symlink() && fs::read(&file).unwrap() == small());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
}

#[cfg(unix)]
#[test]
fn saving_through_a_dangling_link_makes_the_file_that_it_names() {
    use std::os::unix::fs::symlink;
    let (folder, saved) = (tempfile::tempdir().unwrap(), Checkpoint::from_bytes(&small()).unwrap());
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("runs")).unwrap();
    for (link, target) in [("latest", "runs/last"), ("runs/last", "7"), ("lost", "gone/7"), ("circle", "circle")] {
        symlink(target, at(link)).unwrap();
    }
    saved.save(at("latest")).unwrap();
    assert!(fs::read(at("runs/7")).unwrap() == small());
    assert!(saved.save(at("lost")).is_err() && saved.save(at("circle")).is_err());
    assert!(["latest", "runs/last", "lost", "circle"].iter().all(|link| at(link).is_symlink()));
}

#[cfg(unix)]
#[test]
fn saving_keeps_the_owner() {
    use std::os::unix::fs::{MetadataExt, chown};
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::write(&path, "old").unwrap();
    // Only root can give a file away.
    _ = chown(&path, Some(1234), Some(5678));
    let owner = || fs::metadata(&path).map(|file| (file.uid(), file.gid())).unwrap();
    let before = owner();
    Checkpoint::from_bytes(&small()).unwrap().save(&path).unwrap();
    assert_eq!(owner(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn saving_succeeds_in_a_folder_that_cannot_be_read() {
    use std::os::unix::fs::PermissionsExt;
    unsafe extern "C" {
        safe fn setfsuid(user: u32) -> i32;
    }
    let folder = tempfile::tempdir().unwrap();
    let (path, saved) = (folder.path().join("run"), Checkpoint::from_bytes(&small()).unwrap());
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o333)).unwrap();
    let save = || {
        // Permissions do not bind root, so there this one thread acts as an ordinary user.
        setfsuid(65534);
        saved.save(&path)
    };
    let outcome = std::thread::scope(|scope| scope.spawn(save).join().unwrap());
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
    outcome.unwrap();
    assert!(fs::read(&path).unwrap() == small());
}

/// As on a network share, which keeps no permissions of its own.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn saving_succeeds_where_permissions_cannot_be_set() {
    use std::cell::Cell;
    use std::os::unix::fs::PermissionsExt;
    thread_local! {
        /// How many calls this thread has had refused, if they are to be.
        static REFUSED: Cell<Option<u32>> = const { Cell::new(None) };
    }
    /// Stands in for the C library's, in all of this program.
    #[unsafe(no_mangle)]
    extern "C" fn fchmod(file: i32, mode: u32) -> i32 {
        REFUSED.set(REFUSED.get().map(|calls| calls + 1));
        let by_name = || fs::set_permissions(format!("/proc/self/fd/{file}"), fs::Permissions::from_mode(mode));
        if REFUSED.get().is_none() && by_name().is_ok() {
            return 0;
        }
        unsafe extern "C" {
            safe fn __errno_location() -> &'static Cell<i32>;
        }
        let not_permitted = 1;
        __errno_location().set(not_permitted);
        -1
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run");
    fs::write(&path, "old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    REFUSED.set(Some(0));
    Checkpoint::from_bytes(&small()).unwrap().save(&path).unwrap();
    assert!(REFUSED.take() > Some(0) && fs::read(&path).unwrap() == small());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}
