//! Finds records' places in a sorted list, where each record is most often the one after the last.

pub struct SortedLookup<'a, T> {
    sorted: &'a [T],
    next: usize,
}

impl<'a, T: Ord> SortedLookup<'a, T> {
    pub fn new(sorted: &'a [T]) -> Self {
        Self { sorted, next: 0 }
    }

    pub fn find(&mut self, wanted: &T) -> Option<usize> {
        let is_next = self.sorted.get(self.next) == Some(wanted);
        let at = if is_next { self.next } else { self.sorted.binary_search(wanted).ok()? };
        self.next = at + 1;
        Some(at)
    }
}

#[test]
fn a_lookup_finds_what_a_search_finds_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let sorted = Vec::from_iter((0..20).filter(|_| rng.bool()));
        let (mut lookup, mut wanted) = (SortedLookup::new(&sorted), 0);
        for _ in 0..50 {
            wanted = if rng.u8(..4) == 0 { rng.i32(0..20) } else { wanted + 1 };
            assert_eq!(lookup.find(&wanted), sorted.binary_search(&wanted).ok());
        }
    }
}
