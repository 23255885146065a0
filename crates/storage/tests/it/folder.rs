use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use holdover_storage::{DataFolder, Error, FakeDisk};

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn the_folder_is_private_and_has_one_user_at_a_time() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("nested/data");
    let folder = DataFolder::open(&path).unwrap();
    folder.write_small("state", b"x").unwrap();
    assert_eq!((mode(&path), mode(&path.join("state"))), (0o700, 0o600));
    assert!(matches!(DataFolder::open(&path), Err(Error::InUse(_))));
    folder.unlock().unwrap();
    assert_eq!(
        DataFolder::open(&path)
            .unwrap()
            .read_small("state")
            .unwrap()
            .unwrap(),
        b"x"
    );
}

#[test]
fn only_a_folder_with_no_other_use_is_made_private() {
    for (file, expected) in [("dump.rdb", 0o700), ("notes.txt", 0o755)] {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
        fs::write(directory.path().join(file), "").unwrap();
        DataFolder::open(directory.path()).unwrap();
        assert_eq!(mode(directory.path()), expected);
    }
}

#[test]
fn a_damaged_small_file_is_an_error() {
    let disk = FakeDisk::new();
    let folder = DataFolder::in_memory(disk.clone());
    assert_eq!(folder.read_small("state").unwrap(), None);
    folder.write_small("state", b"content").unwrap();
    let bytes = disk.read("state").unwrap();
    for length in 0..bytes.len() {
        disk.write("state", &bytes[..length]);
        assert!(matches!(
            folder.read_small("state"),
            Err(Error::DamagedFile { .. })
        ));
    }
}
