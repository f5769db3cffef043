//! The seeded form's mutations. It has no coverage to guide it, so most leave the layout alone.

use fastrand::Rng;

/// `seed` with a few changes.
pub fn mutated(seed: &[u8], words: &[&str], rng: &mut Rng) -> Vec<u8> {
    let mut input = seed.to_vec();
    for _ in 0..rng.u32(1..4) {
        // Headers and tables lie at the two ends.
        let len = input.len();
        let near = rng.usize(..=len.min(1200));
        let at = [near / 4, rng.usize(..=len), len - near][rng.usize(..3)];
        let edge = match rng.u32(..4) {
            0 => rng.u64(..3),
            1 => u64::MAX >> rng.u32(..64),
            2 => 1 << rng.u32(..64),
            _ => len as u64,
        };
        let mut replace = |at: usize, old: usize, new: &[u8]| {
            input.splice(at..len.min(at + old), new.iter().copied());
        };
        match rng.u32(..8) {
            0 => replace(at, 1, &[seed.get(at).unwrap_or(&0) ^ 1 << rng.u32(..8)]),
            1 => replace(at, 1, &[rng.u8(..)]),
            2 => replace(at & !7, 8, &edge.to_le_bytes()),
            3 => replace(at & !3, 4, &edge.to_le_bytes()[..4]),
            4 => replace(at, rng.usize(..20), &[]),
            5 => replace(at, rng.usize(..4), rng.choice(words).unwrap_or(&"").as_bytes()),
            _ => replace_number(&mut input, at, edge),
        }
    }
    input
}

/// Replaces the next number that is written in decimal.
fn replace_number(input: &mut Vec<u8>, from: usize, number: u64) {
    let Some(start) = (from..input.len()).find(|&at| input[at].is_ascii_digit()) else { return };
    let digits = input[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    input.splice(start..start + digits, number.to_string().bytes());
}
