//! The ordered map against the standard library's.

use allocator::OrderedMap;
use std::collections::BTreeMap;

#[test]
fn random_sequences_agree_with_a_btree_map() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut real, mut model) = (OrderedMap::new(), BTreeMap::new());
    let pair = |(&key, &value): (&u64, &u32)| (key, value);
    let copied = |(key, &value): (u64, &u32)| (key, value);
    for step in 0..5_000 {
        // The keys lie at both ends of the numbers.
        let key = rng.u64(..60).wrapping_sub(30);
        match rng.u32(..50) {
            0 => {
                let expected = model.extract_if(.., |_, value| *value % 3 == 0).map(|it| it.1);
                assert_eq!(real.remove_where(|value| value % 3 == 0), Vec::from_iter(expected));
            }
            1..20 => assert_eq!(real.insert(key, step), model.insert(key, step)),
            20..30 => {
                assert_eq!(real.get_or_insert_with(key, || step), model.entry(key).or_insert(step));
            }
            30..40 => assert_eq!(real.remove(key), model.remove(&key)),
            _ => {
                let keys = key..key.saturating_add(3);
                assert_eq!(real.pop_in(keys.clone()), model.extract_if(keys, |_, _| true).next());
            }
        }
        let key = rng.u64(..60).wrapping_sub(30);
        assert_eq!(real.get_mut(key), model.get_mut(&key));
        assert_eq!(real.at_or_below(key).map(copied), model.range(..=key).next_back().map(pair));
        assert!(real.iter_from(key).map(copied).eq(model.range(key..).map(pair)));
        assert_eq!((real.len(), real.values().sum::<u32>()), (model.len(), model.values().sum()));
    }
}
