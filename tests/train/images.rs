//! Folders of IDX files.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::program::Folder;

const TRAIN_IMAGES: &str = "train-images-idx3-ubyte";
const BRIEFLY: &str = "--data . --epochs 1";

fn idx(code: u8, shape: &[u32], values: &[u8]) -> Vec<u8> {
    let lengths = shape.iter().flat_map(|len| len.to_be_bytes());
    [0, 0, code, shape.len() as u8].into_iter().chain(lengths).chain(values.iter().copied()).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Noisy images of 8 by 10 pixels, by turns with a bright row (label 3) and a bright column (label 7).
pub fn stripes(count: u32) -> [Vec<u8>; 2] {
    let mut random = fastrand::Rng::with_seed(count.into());
    let labels = Vec::from_iter((0..count).map(|i| if i % 2 == 0 { 3 } else { 7 }));
    let mut pixels = Vec::new();
    for &label in &labels {
        let at = random.u8(..8);
        pixels
            .extend((0..80).map(|i| random.u8(..50) + 200 * u8::from(at == if label == 3 { i / 10 } else { i % 10 })));
    }
    [idx(8, &[count, 8, 10], &pixels), idx(8, &[count], &labels)]
}

/// 100 images to train on and 20 to test.
pub fn folder(gzipped: bool) -> Folder {
    let folder = Folder::new();
    for (split, count) in [("train", 100), ("t10k", 20)] {
        for (content, bytes) in ["images-idx3", "labels-idx1"].into_iter().zip(stripes(count)) {
            let name = format!("{split}-{content}-ubyte");
            if gzipped { folder.write(&(name + ".gz"), gzip(&bytes)) } else { folder.write(&name, bytes) }
        }
    }
    folder
}

#[test]
fn a_cnn_learns_images_and_labels_new_ones() {
    let folder = folder(true);
    assert_eq!(folder.json("--data . --model cnn --decay-epochs 10 --save m")["test_accuracy"], 1.0);
    folder.write("new", &stripes(3)[0]);
    assert_eq!(folder.json("--resume m --predict new")["predictions"], serde_json::json!(["3", "7", "3"]));
    folder.write("new", idx(8, &[1, 10, 8], &[0; 80]));
    folder.refuses("--resume m --predict new", &["new", "10x8", "8x10"]);
}

#[test]
fn compression_and_element_type_make_no_difference() {
    let (plain, expected) = (folder(false), folder(true).json(BRIEFLY));
    assert_eq!(plain.json(BRIEFLY), expected);
    let floats = Vec::from_iter(stripes(100)[0][16..].iter().flat_map(|&pixel| f32::from(pixel).to_be_bytes()));
    plain.write(&format!("{TRAIN_IMAGES}.gz"), gzip(&plain.read(TRAIN_IMAGES)));
    plain.write(TRAIN_IMAGES, idx(0x0d, &[100, 8, 10], &floats));
    assert_eq!(plain.json(BRIEFLY), expected);
}

#[test]
fn a_damaged_file_is_refused_by_name() {
    let [good, labels] = stripes(100);
    let mut wrong_checksum = gzip(&good);
    *wrong_checksum.iter_mut().nth_back(5).unwrap() ^= 1;
    let cases = [
        (Vec::new(), "ends inside its IDX header"),
        (b"<html>Not found</html>".to_vec(), "not an IDX file"),
        (good[..500].to_vec(), "ends before the 8000 values"),
        (gzip(&good)[..500].to_vec(), "ends before the 8000 values"),
        (wrong_checksum, "checksum"),
        (labels, "a count, a height and a width"),
        (idx(7, &[1, 1, 1], &[0]), "element type"),
        (idx(8, &[0, 8, 10], &[]), "empty"),
        (idx(0x0d, &[1, 1, 1], &f32::NAN.to_be_bytes()), "finite"),
        // Neither a header nor a stream decides how much memory is taken.
        (idx(8, &[u32::MAX; 3], &[]), "limits"),
        (idx(8, &[1, 1 << 15, 1 << 15], &[]), "limits"),
        (idx(8, &[1 << 23, 28, 28], &[]), "limits"),
        (idx(0x0e, &[1 << 20, 32, 32], &[]), "ends before"),
        #[cfg(target_os = "linux")]
        ([gzip(&idx(8, &[1 << 20, 32, 32], &[])), gzip(&[0; 1 << 20]).repeat(1024)].concat(), "out of memory"),
        ([gzip(&good), gzip(&[0; 1 << 20]).repeat(1000)].concat(), "goes on after"),
    ];
    for (bytes, cause) in cases {
        let folder = folder(false);
        folder.write(TRAIN_IMAGES, bytes);
        folder.refuses(BRIEFLY, &[TRAIN_IMAGES, cause]);
    }
}

#[test]
fn the_four_files_must_belong_together() {
    Folder::new().refuses(BRIEFLY, &["no file like", TRAIN_IMAGES]);
    let folder = folder(false);
    folder.refuses("--data . --target label", &["--target"]);
    folder.write("t10k-labels-idx1-ubyte", &stripes(19)[1]);
    folder.refuses(BRIEFLY, &["t10k-labels-idx1-ubyte", "[19]", "20 images"]);
    folder.write("other-train-images-idx3-ubyte", "");
    folder.refuses(BRIEFLY, &["could both be"]);
}
