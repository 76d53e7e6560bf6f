//! Fetching, against a release site on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use aws_lc_rs::digest::{SHA256, digest};
use flate2::write::GzEncoder;

use super::cache::Cache;
use super::official::Download;
use crate::lab::hex::hex;
use crate::lab::{in_parallel, scratch};

const PROGRAM: &[u8] = b"#!/bin/sh\necho it runs\n";

/// Serves `content` as `file` and `checksums` beside it, and describes their download.
fn release(file: &'static str, content: Vec<u8>, checksums: Option<String>) -> Download {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (code, body) = match &checksums {
                _ if head[0].contains(file) => (200, &content[..]),
                Some(checksums) => (200, checksums.as_bytes()),
                None => (404, &[][..]),
            };
            write!(
                stream,
                "HTTP/1.1 {code} \r\ncontent-length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(body).unwrap();
        }
    });
    Download {
        program: "etcd",
        url: format!("{site}/{file}"),
        checksum_url: format!("{site}/sums"),
        algorithm: &SHA256,
    }
}

fn sha256(content: &[u8]) -> String {
    hex(digest(&SHA256, content).as_ref())
}

fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, path, *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_program_is_installed_bare_or_from_an_archive() {
    let packed = archive(&[("etcd-v3/etcdctl", b"another"), ("etcd-v3/etcd", PROGRAM)]);
    let list = format!(
        "{}  other.tar.gz\n{}  etcd.tar.gz\n",
        sha256(b""),
        sha256(&packed)
    );
    for download in [
        release("etcd", PROGRAM.to_vec(), Some(sha256(PROGRAM))),
        release("etcd.tar.gz", packed, Some(list)),
    ] {
        let prefix = scratch("prefix").unwrap();
        download.install(prefix.path()).unwrap();
        let program = prefix.path().join("bin/etcd");
        assert_eq!(fs::read(&program).unwrap(), PROGRAM);
        assert!(
            Command::new("test")
                .arg("-x")
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
fn a_download_that_cannot_be_verified_leaves_no_entry_and_can_be_tried_again() {
    let folder = scratch("cache").unwrap();
    let cache = Cache {
        folder: folder.path().to_owned(),
    };
    let fetch = |checksums| {
        cache.entry("etcd", |prefix| {
            release("etcd", PROGRAM.to_vec(), checksums).install(prefix)
        })
    };
    for (checksums, complaint) in [
        (Some(sha256(b"something else")), "has the checksum"),
        (
            Some(format!("{}  helm", sha256(PROGRAM))),
            "has no checksum for etcd",
        ),
        (Some(String::new()), "has no checksum for etcd"),
        (None, "404"),
    ] {
        let error = format!("{:#}", fetch(checksums).unwrap_err());
        assert!(error.contains(complaint), "{error}");
        assert!(!folder.path().join("etcd").exists());
    }
    assert!(
        fetch(Some(sha256(PROGRAM)))
            .unwrap()
            .join("bin/etcd")
            .exists()
    );
}

#[test]
fn concurrent_users_make_an_entry_once_and_all_see_it_whole() {
    let folder = scratch("cache").unwrap();
    let made = AtomicUsize::new(0);
    let contents = in_parallel(0..8, |_| {
        let cache = Cache {
            folder: folder.path().to_owned(),
        };
        let entry = cache.entry("etcd", |prefix| {
            made.fetch_add(1, Ordering::Relaxed);
            release("etcd", PROGRAM.to_vec(), Some(sha256(PROGRAM))).install(prefix)
        });
        fs::read(entry.unwrap().join("bin/etcd")).unwrap()
    });
    assert_eq!(contents, [PROGRAM; 8]);
    assert_eq!(made.into_inner(), 1);
}
