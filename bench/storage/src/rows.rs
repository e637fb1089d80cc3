//! Rows that follow from their number, so that a read can be checked without keeping them.

const COLUMN: usize = 40;

pub struct Row {
    /// Random, so that rows arrive in no order.
    pub key: [u8; 32],
    pub columns: [[u8; COLUMN]; 5],
}

impl Row {
    pub fn new(number: u32, compressible: bool) -> Row {
        let mut random = fastrand::Rng::with_seed(number.into());
        let mut row = Row { key: [0; _], columns: [[0; _]; _] };
        random.fill(&mut row.key);
        random.fill(row.columns.as_flattened_mut());
        if compressible {
            row.columns.iter_mut().for_each(|column| column.copy_within(..COLUMN / 2, COLUMN / 2));
        }
        row
    }

    /// What a store without cells keeps.
    pub fn value(&self) -> &[u8] {
        self.columns.as_flattened()
    }
}
