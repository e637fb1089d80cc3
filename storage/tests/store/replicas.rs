//! Pages of replicas that each missed some writes (CASSANDRA-8933, CASSANDRA-13595, CASSANDRA-14513).

use fastrand::Rng;
use gyre_storage::*;

use crate::harness::seeds;
use crate::model::*;

#[test]
fn merged_pages_show_all_writes_and_repair_makes_replicas_agree() {
    for seed in seeds(40) {
        println!("seed {seed}");
        let dice = &mut Rng::with_seed(seed);
        let replicas = [(); 3].map(|()| MemoryTable::new());
        let mut model = Model::default();
        for step in 0..60 {
            let writes = random_writes(dice, step, 100);
            model.add(&writes);
            let reached = dice.u8(1..8);
            (0..3).filter(|n| reached >> n & 1 == 1).for_each(|n| replicas[n].apply(&mutation(&writes)));
        }
        for _ in 0..8 {
            let read = random_read(dice, 105);
            let merged = see(&read, |read| {
                let pages = replicas.each_ref().map(|replica| replica.read(read));
                let merged = Page::merge(read, &pages.each_ref());
                for (replica, page) in replicas.iter().zip(&pages) {
                    page.lacks(read, &merged).iter().for_each(|repair| replica.apply(repair));
                }
                merged
            });
            assert_eq!(merged, model.read(&read), "{read:?}");
            let digests = replicas.each_ref().map(|replica| replica.read(&read).digest());
            assert_eq!(digests, [digests[0]; 3], "{read:?}");
        }
        let all = everything(105);
        let merged = see(&all, |read| {
            Page::merge(read, &replicas.each_ref().map(|replica| replica.read(read)).each_ref())
        });
        assert_eq!(merged, model.read(&all), "repair must invent no deletion");
    }
}
