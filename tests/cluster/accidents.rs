//! What happens to a cluster's directory: new volumes, root's commands, and commands that are killed.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use crate::harness::{Cluster, Process, run, wait_until};
use crate::up::up;

const SERVICE_USER: u32 = 54321;

/// `root` and everything under it.
fn tree(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten();
    entries.flat_map(|entry| tree(&entry.unwrap().path())).chain([root.to_owned()]).collect()
}

fn make_volume(path: &Path) {
    fs::create_dir_all(path.join("lost+found")).unwrap();
}

#[test]
fn a_new_volume_counts_as_empty() {
    let [initialised, cluster, restored] = [(); 3].map(|()| Cluster::planned());
    [&initialised, &cluster, &restored].iter().for_each(|it| make_volume(&it.directory));
    initialised.init();
    let _up = up(&mut cluster.founding_command("up"));
    run(&mut restored.restore_command(&cluster.back_up("backup"), &cluster.directory)).succeeds();
    assert!(restored.config().exists() && restored.directory.join("lost+found").exists());

    make_volume(&cluster.directory.join("node-4"));
    run(&mut cluster.member_command("add")).succeeds();
    assert!(cluster.directory.join("node-4/lost+found").exists());
}

#[test]
fn what_root_writes_in_a_users_directory_is_that_users() {
    if !geteuid().is_root() {
        return eprintln!("skipped: only root can write as another user");
    }
    let [mut cluster, restored] = [(); 2].map(|()| Cluster::planned());
    for root in [&cluster.directory, &restored.directory] {
        fs::create_dir(root).unwrap();
        chown(root, Some(SERVICE_USER), Some(SERVICE_USER)).unwrap();
    }
    cluster.init();
    cluster.power_cycle();
    cluster.set("key", "value");
    let backup = cluster.directory.join("backup");
    run(cluster.command("backup").arg(&backup)).succeeds();
    run(cluster.owner_command("client", "add").arg("shop")).succeeds();
    run(&mut restored.restore_command(&backup, &cluster.directory)).succeeds();
    run(&mut cluster.owner_command("owner", "rotate")).succeeds();
    cluster.wait_until_active();
    run(cluster.member_command("replace").arg("3")).succeeds();
    cluster.kill_all();
    for path in [tree(&cluster.directory), tree(&restored.directory)].concat() {
        let found = path.metadata().unwrap();
        assert_eq!([found.uid(), found.gid()], [SERVICE_USER; 2], "{path:?}");
    }
}

#[test]
fn a_denied_permission_names_the_file_and_its_owner() {
    let cluster = Cluster::initialised();
    let set_mode = |path: &Path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
    // Root is denied nothing, so it acts as another user, who may be unable to reach the build.
    let user = if geteuid().is_root() { SERVICE_USER } else { geteuid().as_raw() };
    let program = cluster.scratch().join("recipe");
    let built = env!("CARGO_BIN_EXE_recipe");
    fs::hard_link(built, &program).or_else(|_| fs::copy(built, &program).map(drop)).unwrap();
    tree(&cluster.directory).iter().for_each(|path| chown(path, Some(user), None).unwrap());
    set_mode(cluster.scratch(), 0o755).unwrap();

    for (name, words) in [
        ("owner/record", "start ."),
        ("owner", "client list ."),
        ("cluster.toml", "status --cluster ."),
        ("client/key.pem", "get key --cluster ."),
        ("node-1/ticket", "node . --id 1"),
        ("node-1/data", "node . --id 1"),
    ] {
        let path = cluster.directory.join(name);
        set_mode(&path, 0).unwrap();
        let mut command = std::process::Command::new(&program);
        let failed = run(command.args(words.split(' ')).current_dir(&cluster.directory).uid(user));
        assert!(!failed.stderr.contains("restore"), "{}", failed.stderr);
        assert!(failed.stderr.contains(&format!("uid {user}")), "{}", failed.stderr);
        failed.fails_with(&format!("{name} belongs to"));
        set_mode(&path, 0o700).unwrap();
    }
}

#[test]
fn the_temporary_files_of_killed_commands_are_cleared() {
    let mut cluster = Cluster::planned();
    let leftovers = |cluster: &Cluster| {
        let is_hidden = |path: &PathBuf| path.file_name().unwrap().as_encoded_bytes()[0] == b'.';
        let paths = tree(cluster.scratch()).into_iter().filter(is_hidden);
        paths.filter(|path| path != cluster.scratch()).count()
    };
    fs::create_dir_all(cluster.directory.join(".recipe-init-Ab12Cd/owner")).unwrap();
    cluster.init();
    // It waits for a cluster that does not run.
    let backup = Process::spawn(cluster.command("backup").arg(cluster.scratch().join("backup")));
    wait_until("it to begin", || leftovers(&cluster) == 1);
    drop(backup);
    for place in [".", "owner", "client", "node-2"] {
        fs::write(cluster.directory.join(place).join(".tmpAb12Cd"), "half").unwrap();
    }
    cluster.power_cycle();
    cluster.back_up("backup");
    cluster.kill_all();
    assert_eq!(leftovers(&cluster), 0);
}
