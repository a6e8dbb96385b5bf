//! Where a Jacobian may be nonzero, and the colouring that lets one sweep find many of its rows or columns.

use std::cmp::Reverse;
use std::sync::OnceLock;

use crate::memory::has_room_for;

/// The elements of a Jacobian that may be nonzero, for [`Var::sparse_jacobian`](crate::Var::sparse_jacobian).
///
/// It keeps its colourings, so make it once for all the Jacobians that share it.
#[derive(Clone, Debug)]
pub struct Sparsity {
    shape: [usize; 2],
    entries: Vec<[usize; 2]>,
    /// The most entries that one row has, and that one column has.
    widest: [usize; 2],
    /// Of the rows and of the columns.
    colourings: [OnceLock<Colouring>; 2],
}

/// A colour for each row, such that rows with an entry in the same column differ. Or the same with the two swapped.
#[derive(Clone, Debug)]
pub struct Colouring {
    /// 0 for rows, and 1 for columns.
    pub axis: usize,
    pub colours: Vec<usize>,
    pub count: usize,
}

/// For each position along `axis`, where its entries lie along the other.
fn lines(shape: [usize; 2], entries: &[[usize; 2]], axis: usize) -> Vec<Vec<usize>> {
    let mut lines = vec![Vec::new(); shape[axis]];
    entries.iter().for_each(|entry| lines[entry[axis]].push(entry[1 - axis]));
    lines
}

impl Sparsity {
    /// The pattern of a `[rows, columns]` matrix, from the `[row, column]` of each entry.
    ///
    /// # Panics
    /// If an entry is out of range or stands twice, or if memory cannot hold a list for each row and column.
    #[track_caller]
    pub fn new(shape: [usize; 2], entries: impl IntoIterator<Item = impl Into<[usize; 2]>>) -> Self {
        let entries: Vec<[usize; 2]> = entries.into_iter().map(Into::into).collect();
        if let Some(entry) = entries.iter().find(|[row, column]| *row >= shape[0] || *column >= shape[1]) {
            panic!("a sparsity pattern of {shape:?} has the entry {entry:?}: that is out of range");
        }
        let bytes = shape[0].max(shape[1]).saturating_mul(size_of::<Vec<usize>>());
        assert!(has_room_for(bytes), "out of memory for a sparsity pattern of {shape:?}");
        let mut sorted = entries.clone();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            panic!("a sparsity pattern has the entry {:?} twice", pair[0]);
        }
        let widest = [0, 1].map(|axis| lines(shape, &entries, axis).iter().map(Vec::len).max().unwrap_or(0));
        Self { shape, entries, widest, colourings: Default::default() }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The `[row, column]` of each entry, in the order in which they were given.
    pub fn entries(&self) -> &[[usize; 2]] {
        &self.entries
    }

    /// How many sweeps find all the entries: the number of colours of the rows or of the columns, whichever is less.
    pub fn sweeps(&self) -> usize {
        self.best().count
    }

    /// The fewest numbers that the sums of its rows, or of its columns, can have. It takes no colouring to tell.
    pub(super) fn least_sums(&self, axis: usize) -> usize {
        self.widest[1 - axis].saturating_mul(self.shape[1 - axis])
    }

    /// The colouring with fewer colours. One that cannot win is not worked out, since a dense line makes that slow.
    pub(super) fn best(&self) -> &Colouring {
        let axis = usize::from(self.widest[0] < self.widest[1]);
        let first = self.colouring(axis);
        if first.count <= self.widest[axis] {
            return first;
        }
        std::cmp::min_by_key(first, self.colouring(1 - axis), |colouring| colouring.count)
    }

    /// Gives each line the first colour that is free. Very wide ones choose first, and the others in their order, which
    /// is the best for a band.
    pub(super) fn colouring(&self, axis: usize) -> &Colouring {
        self.colourings[axis].get_or_init(|| {
            let lines = lines(self.shape, &self.entries, axis);
            let usual = 2 * self.entries.len() / lines.len().max(1);
            let mut order: Vec<_> = (0..lines.len()).collect();
            order.sort_by_key(|&line| Reverse(lines[line].len().max(usual)));
            // The colours that have met at each crossing line, and the last line to which each colour was forbidden.
            let (mut met, mut forbidden) = (vec![Vec::new(); self.shape[1 - axis]], Vec::<usize>::new());
            let mut colours = vec![0; lines.len()];
            for line in order {
                lines[line].iter().flat_map(|&crossing| &met[crossing]).for_each(|&colour| forbidden[colour] = line);
                colours[line] = forbidden.iter().position(|&last| last != line).unwrap_or_else(|| {
                    forbidden.push(line);
                    forbidden.len() - 1
                });
                lines[line].iter().for_each(|&crossing| met[crossing].push(colours[line]));
            }
            Colouring { axis, colours, count: forbidden.len() }
        })
    }
}
