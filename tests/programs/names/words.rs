//! Generics, closures and much inlined library code, for any rustc since 1.59.
use std::collections::BTreeMap;

mod counting {
    use super::BTreeMap;

    #[inline(always)]
    fn add<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K) {
        *counts.entry(key).or_insert(0) += 1;
    }

    #[inline(never)]
    pub fn count(words: Vec<String>) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        words.iter().for_each(|word| add(&mut counts, word.to_lowercase()));
        counts
    }
}

fn main() {
    println!("{:?}", counting::count(std::env::args().collect()));
}
