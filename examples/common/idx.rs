//! Images and labels in the IDX files that MNIST made popular.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use wengert::prelude::*;

use crate::{Result, about};

const MOST_EXAMPLES: usize = 1 << 24;
const MOST_PIXELS: usize = 1 << 16;
/// Of all the images in a file. Compression can make a small file hold that many.
const MOST_VALUES: usize = 1 << 30;

/// The training and the test examples in a folder's four files.
pub fn read_folder(folder: &Path) -> Result<[Split; 2]> {
    let train = Split::read(folder, &["train"], None)?;
    let test = Split::read(folder, &["t10k", "test"], Some(train.shape))?;
    Ok([train, test])
}

pub struct Split {
    /// A row for each.
    pub images: Array2<f32>,
    pub shape: [usize; 2],
    pub labels: Vec<f64>,
}

impl Split {
    fn read(folder: &Path, names: &[&str], shape: Option<[usize; 2]>) -> Result<Self> {
        let (images_path, labels_path) = (find(folder, names, "images")?, find(folder, names, "labels")?);
        let (images, shape) = read_images(&images_path, shape)?;
        let labels = Idx::open(&labels_path).and_then(|file| match file.shape[..] {
            [count] if count == images.nrows() => file.values(|label| label),
            _ => Err(invalid(format!(
                "its shape is {:?}, not one label for each of {} images",
                file.shape,
                images.nrows()
            ))),
        });
        Ok(Self { images, shape, labels: labels.map_err(about(&labels_path))? })
    }
}

/// The one file whose name has one of `splits` and `content`. An unpacked file goes before its own archive.
fn find(folder: &Path, splits: &[&str], content: &str) -> Result<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().map_err(about(folder))? {
        let entry = entry.map_err(about(folder))?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let fits = splits.iter().any(|split| name.contains(split)) && name.contains(content) && name.contains("idx");
        if fits && !name.starts_with('.') && entry.path().is_file() {
            found.push((name.trim_end_matches(".gz").replace('.', "-"), name.ends_with(".gz"), entry.path()));
        }
    }
    found.sort();
    found.dedup_by(|a, b| a.0 == b.0);
    let example = format!("{}-{content}-idx{}-ubyte", splits[0], if content == "images" { 3 } else { 1 });
    match &found[..] {
        [(.., path)] => Ok(path.clone()),
        [] => Err(about(folder)(format!("the folder has no file like {example} or {example}.gz"))),
        [(.., a), (.., b), ..] => Err(format!("{} and {} could both be {example}; move one", a.display(), b.display())),
    }
}

pub fn read_images(path: &Path, expected: Option<[usize; 2]>) -> Result<(Array2<f32>, [usize; 2])> {
    let read = || {
        let file = Idx::open(path)?;
        let [count, height, width] = file.shape[..] else {
            return Err(invalid(format!(
                "its shape is {:?}, but images have a count, a height and a width",
                file.shape
            )));
        };
        if let Some([h, w]) = expected.filter(|&shape| shape != [height, width]) {
            return Err(invalid(format!("its images are {height}x{width}, but the training images are {h}x{w}")));
        }
        let images = Array2::from_shape_vec((count, height * width), file.values(|pixel| pixel as f32)?);
        Ok((images.expect("the values fill the shape"), [height, width]))
    };
    read().map_err(about(path))
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// A file whose header has been read and found within the limits.
struct Idx {
    stream: Box<dyn Read>,
    code: u8,
    shape: Vec<usize>,
}

impl Idx {
    fn open(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(path)?);
        let gzipped = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
        let mut stream: Box<dyn Read> = if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut word = || {
            let mut bytes = [0; 4];
            fill(&mut stream, &mut bytes, "the file ends inside its IDX header").map(|()| bytes)
        };
        let [0, 0, code, axes @ 1..=255] = word()? else { return Err(invalid("this is not an IDX file")) };
        let shape: Vec<usize> =
            (0..axes).map(|_| Ok(u32::from_be_bytes(word()?) as usize)).collect::<io::Result<_>>()?;
        let pixels = shape[1..].iter().fold(1_usize, |product, &len| product.saturating_mul(len));
        if shape.contains(&0) {
            return Err(invalid(format!("its shape, {shape:?}, is empty")));
        }
        if shape[0] > MOST_EXAMPLES || pixels > MOST_PIXELS || shape[0].saturating_mul(pixels) > MOST_VALUES {
            let limits = format!("{MOST_EXAMPLES} items, {MOST_PIXELS} pixels in each and {MOST_VALUES} values in all");
            return Err(invalid(format!("its header claims the shape {shape:?}, beyond the limits of {limits}")));
        }
        Ok(Self { stream, code, shape })
    }

    fn values<T>(self, convert: impl Fn(f64) -> T) -> io::Result<Vec<T>> {
        match self.code {
            0x08 => self.decode(|bytes| u8::from_be_bytes(bytes).into(), convert),
            0x09 => self.decode(|bytes| i8::from_be_bytes(bytes).into(), convert),
            0x0b => self.decode(|bytes| i16::from_be_bytes(bytes).into(), convert),
            0x0c => self.decode(|bytes| i32::from_be_bytes(bytes).into(), convert),
            0x0d => self.decode(|bytes| f32::from_be_bytes(bytes).into(), convert),
            0x0e => self.decode(f64::from_be_bytes, convert),
            code => Err(invalid(format!("{code:#04x} is not an IDX element type"))),
        }
    }

    /// Memory grows with the data that has arrived, never with what the header promises.
    fn decode<T, const N: usize>(
        mut self,
        number: impl Fn([u8; N]) -> f64,
        convert: impl Fn(f64) -> T,
    ) -> io::Result<Vec<T>> {
        let total: usize = self.shape.iter().product();
        let cut_short = format!("the file ends before the {total} values of its shape, {:?}", self.shape);
        let (mut values, mut buffer) = (Vec::new(), vec![[0; N]; 1 << 16]);
        while values.len() < total {
            let block = &mut buffer[..(total - values.len()).min(1 << 16)];
            fill(&mut self.stream, block.as_flattened_mut(), &cut_short)?;
            if let Some(bad) = block.iter().position(|&bytes| !(number(bytes) as f32).is_finite()) {
                return Err(invalid(format!("value {} is not a finite f32", values.len() + bad + 1)));
            }
            values.try_reserve(block.len())?;
            values.extend(block.iter().map(|&bytes| convert(number(bytes))));
        }
        // Reaching the end also checks a gzip stream's checksum.
        match self.stream.read(&mut [0])? {
            0 => Ok(values),
            _ => Err(invalid(format!("the file goes on after the {total} values of its shape, {:?}", self.shape))),
        }
    }
}

fn fill(stream: &mut dyn Read, bytes: &mut [u8], cut_short: &str) -> io::Result<()> {
    stream.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => invalid(cut_short),
        _ => error,
    })
}
