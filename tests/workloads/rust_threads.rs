//! Threads that come and go, each with the small alternate stack that Rust gives it.
//! It talks as workload.h describes, and answers each step with "alive".

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{io, process, thread, time::Duration};

const KEYS: u64 = 500_009;
static ROUNDS: AtomicU64 = AtomicU64::new(0);

#[no_mangle]
#[inline(never)]
fn sum_of_keys() -> u64 {
    let mut map = BTreeMap::new();
    for i in 0..KEYS {
        map.insert(i * 7919 % KEYS, i);
    }
    map.keys().sum()
}

fn main() {
    thread::spawn(|| loop {
        if thread::spawn(sum_of_keys).join().ok() != Some(KEYS * (KEYS - 1) / 2) {
            println!("FAIL: wrong sum");
            process::exit(1);
        }
        ROUNDS.fetch_add(1, Relaxed);
    });

    println!("ready");
    while io::stdin().read_line(&mut String::new()).unwrap() > 0 {
        let seen = ROUNDS.load(Relaxed);
        while ROUNDS.load(Relaxed) == seen {
            thread::sleep(Duration::from_millis(1));
        }
        println!("alive");
    }
    println!("ok");
}
