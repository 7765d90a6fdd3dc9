//! Key files as people make and save them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use vcast::{KeyError, Keyring};

fn load(bytes: impl AsRef<[u8]>) -> Result<Keyring, KeyError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Keyring::load(&file)
}

#[test]
fn a_created_key_is_private_random_and_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("key");
    let keys = Keyring::create(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(Keyring::create(&path).unwrap_err().to_string().contains("already exists"));
    assert_eq!(Keyring::load(&path).unwrap(), keys);
    assert_ne!(Keyring::create(dir.path().join("other")).unwrap(), keys);
}

#[test]
fn line_ends_marks_blanks_and_comments_do_not_matter() {
    let (a, b) = ("ab".repeat(32), "CD".repeat(32));
    let expected = Keyring::from_bytes(&[[0xab; 32], [0xcd; 32]]).unwrap();
    for text in [
        format!("{a}\n{b}"),
        format!("\u{feff}{a}\r\n\u{feff}{b}\r\n"),
        format!("{a} # new\r{b}\r"),
        format!("# clé\n\n  {a}\t\n{b}\u{a0} # old\n\n"),
    ] {
        assert_eq!(load(&text).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn a_bad_file_names_the_cause_and_shows_no_key() {
    let key = "ab".repeat(32);
    let utf16: Vec<_> = key.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let dir = tempfile::tempdir().unwrap();
    for (result, expected) in [
        (load(format!("# old\r\n{}\r\n", &key[2..])), "line 2 is not a key"),
        (load(format!("{key}ab")), "line 1 is not a key"),
        (load(format!("{}xy", &key[2..])), "line 1 is not a key"),
        (load("# nothing\n"), "there is no key"),
        (load(format!("{key}\n").repeat(9)), "more than 8 keys"),
        (load(&utf16), "save it as UTF-8"),
        (load([0xab; 32]), "save it as UTF-8"),
        (load("\n".repeat(1 << 20)), "over 64 KiB"),
        (Keyring::load(&dir), "directory"),
        (Keyring::load(dir.path().join("absent")), "does not exist"),
        (Keyring::load(&key), "looks like a key"),
    ] {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{error} {error:?}").contains("abababab"), "{error:?}");
    }
}

#[test]
fn debug_shows_only_fingerprints() {
    let keys = Keyring::from_bytes(&[[0xab; 32]]).unwrap();
    assert_eq!(format!("{keys:?}"), "Keyring(adde1ae7)");
}
