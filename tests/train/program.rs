//! Runs the program in a scratch folder, and makes small data sets whose answers are known.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| crate::example::built("train"));

pub struct Folder(tempfile::TempDir);

pub struct Printed {
    pub out: String,
    pub notes: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write(name, contents);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_as(Command::new(&*PROGRAM), arguments)
    }

    pub fn command_as(&self, mut command: Command, arguments: &str) -> Command {
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("WENGERT_THREADS", "1");
        command
    }

    #[track_caller]
    fn exits(&self, arguments: &str, status: i32) -> Printed {
        // A refusal must come quickly, and in little memory.
        let program = if status == 0 { Command::new(&*PROGRAM) } else { crate::capped::command(&PROGRAM) };
        let output = self.command_as(program, arguments).output().unwrap();
        let [out, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "train {arguments}\n{out}{notes}");
        Printed { out, notes }
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Printed {
        self.exits(arguments, 0)
    }

    /// What `--json` prints, without the time.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let mut object: Value = serde_json::from_str(&self.run(&format!("{arguments} --json")).out).unwrap();
        object.as_object_mut().unwrap().remove("seconds");
        object
    }

    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let printed = self.exits(arguments, 2);
        assert_eq!(printed.out, "");
        assert_mentions(&printed.notes, words);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

/// 100 rows. A fruit is a pear if it is long, and otherwise a lime if it is green. The width tells nothing.
pub fn fruit() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let mut row = |_| {
        let (long, colour) = (random.bool(), ["green", "red"][random.usize(..2)]);
        let length = if long { 9.0 } else { 4.0 } + random.f64();
        let kind = if long { "pear" } else { ["plum", "lime"][usize::from(colour == "green")] };
        format!("{length:.2},{:.1},{colour},{kind}\n", 3.0 + random.f64())
    };
    format!("length,width,colour,kind\n{}", String::from_iter((0..100).map(&mut row)))
}

/// 300 rows of `price = 1000 * area + 50000 * (side is south)`, with the area from 50 to 150.
pub fn houses() -> String {
    let mut random = fastrand::Rng::with_seed(2);
    let mut row = |_| {
        let (area, side) = (random.usize(50..150), random.usize(..2));
        format!("{area},{},{}\n", ["north", "south"][side], 1000 * area + 50_000 * side)
    };
    format!("area,side,price\n{}", String::from_iter((0..300).map(&mut row)))
}

/// A header, and rows that are made from their position and from seeded random numbers.
pub fn table(header: &str, rows: usize, mut row: impl FnMut(usize, &mut fastrand::Rng) -> String) -> String {
    let mut random = fastrand::Rng::with_seed(3);
    format!("{header}\n{}", String::from_iter((0..rows).map(|i| row(i, &mut random) + "\n")))
}

/// Rewrites each line, given its number from 1.
pub fn each_line(text: &str, change: impl Fn(usize, &str) -> String) -> String {
    (1..).zip(text.lines()).map(|(number, line)| change(number, line) + "\n").collect()
}

pub fn with_line(text: &str, number: usize, new: &str) -> String {
    each_line(text, |i, line| if i == number { new } else { line }.to_owned())
}
