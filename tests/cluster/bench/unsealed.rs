//! The build with the feature `dangerous-no-sealing`.

use std::process::Command;

use super::{assert_served, bench, column, path_in, results};
use crate::harness::{Cluster, recipe, run};

#[test]
#[ignore = "needs RECIPE_UNSEALED"]
fn it_serves_a_sweep_and_nothing_else() {
    let program = path_in("RECIPE_UNSEALED");
    let sweep = "bench --keys 50 --rate 500 --warmup 0 --runs 1 --timeout 50 --unsealed";
    let results = results(recipe().args(sweep.split(' ')).arg(&program));
    assert_served(&results, &["raft disk", "raft disk unsealed"]);
    assert_eq!(column(&results, "ratios", "/baseline"), ["raft disk unsealed"]);

    let cluster = Cluster::initialised();
    for command in [cluster.node_command(1), cluster.command("up"), bench("--protocol raft")] {
        run(Command::new(&program).args(command.get_args())).fails_with("dangerous-no-sealing");
    }
}
