//! One etcd, whose revisions start at a chosen number.
//!
//! A resourceVersion is an etcd revision. Members that all count from 1 would accept each other's
//! and so hide a mix-up. etcd 3.4 has no flag for the first revision, but never goes below the one
//! that its database says it was compacted to, so it is given a database that says only that.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{Port, Process, Tool, block_on, process};

#[derive(Debug)]
pub(super) struct Etcd {
    _process: Process,
    client: Port,
    _peer: Port,
}

impl Etcd {
    pub(super) fn start(data: &Path, first_revision: u64) -> Result<Self> {
        let database = data.join("member/snap");
        fs::create_dir_all(&database)?;
        fs::write(database.join("db"), compacted_database(first_revision))?;

        let (client, peer) = (Port::reserve()?, Port::reserve()?);
        let (client_url, peer_url) = (url(&client), url(&peer));
        let mut command = process::command(Tool::Etcd.path()?);
        command
            .env_clear()
            .env("ETCD_UNSUPPORTED_ARCH", "arm64")
            .arg("--data-dir")
            .arg(data)
            .args([
                "--listen-client-urls",
                &client_url,
                "--advertise-client-urls",
                &client_url,
            ])
            .args([
                "--listen-peer-urls",
                &peer_url,
                "--initial-advertise-peer-urls",
                &peer_url,
            ])
            .args(["--initial-cluster", &format!("default={peer_url}")])
            .arg("--unsafe-no-fsync");
        let mut process = Process::spawn("etcd", &mut command)?;
        process.wait_until("it listens", |_| {
            TcpStream::connect(client.address()).is_ok()
        })?;
        Ok(Self {
            _process: process,
            client,
            _peer: peer,
        })
    }

    pub(super) fn url(&self) -> String {
        url(&self.client)
    }
}

/// Stores a value through the JSON gateway of the etcd at `url`.
pub(super) fn put(url: &str, key: &str, value: &str) -> Result<()> {
    let [key, value] = [key, value].map(|text| BASE64_STANDARD.encode(text));
    let client = reqwest::Client::builder().no_proxy().build()?;
    let request = client
        .post(format!("{url}/v3/kv/put"))
        .json(&json!({"key": key, "value": value}));
    block_on(async { request.send().await })?.error_for_status()?;
    Ok(())
}

fn url(port: &Port) -> String {
    format!("http://{}", port.address())
}

const PAGE_SIZE: usize = 4096;
const FREE_LIST_PAGE: u64 = 2;
const ROOT_PAGE: u64 = 3;
const BUCKET_PAGE: u64 = 4;

/// A bbolt file with the one key `finishedCompactRev` in the one bucket `meta`.
fn compacted_database(revision: u64) -> Vec<u8> {
    const IS_BUCKET: u32 = 1;
    let bucket = [BUCKET_PAGE, 0].map(u64::to_ne_bytes).concat();
    let revision = [&revision.to_be_bytes()[..], b"_", &[0; 8]].concat();
    [
        meta_page(0),
        meta_page(1),
        page(FREE_LIST_PAGE, 0x10, 0, &[]),
        leaf_page(ROOT_PAGE, IS_BUCKET, b"meta", &bucket),
        leaf_page(BUCKET_PAGE, 0, b"finishedCompactRev", &revision),
    ]
    .concat()
}

fn meta_page(id: u64) -> Vec<u8> {
    let (magic, version, flags) = (0xED0C_DAED, 2, 0);
    let (sequence, pages, transaction) = (0, BUCKET_PAGE + 1, id);
    let mut meta = [magic, version, PAGE_SIZE as u32, flags]
        .map(u32::to_ne_bytes)
        .concat();
    meta.extend(
        [ROOT_PAGE, sequence, FREE_LIST_PAGE, pages, transaction]
            .map(u64::to_ne_bytes)
            .concat(),
    );
    let fnv1a = meta.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    });
    meta.extend(fnv1a.to_ne_bytes());
    page(id, 0x04, 0, &meta)
}

fn leaf_page(id: u64, flags: u32, key: &[u8], value: &[u8]) -> Vec<u8> {
    let key_offset = 16;
    let element = [flags, key_offset, key.len() as u32, value.len() as u32].map(u32::to_ne_bytes);
    page(id, 0x02, 1, &[&element.concat(), key, value].concat())
}

fn page(id: u64, kind: u16, elements: u16, body: &[u8]) -> Vec<u8> {
    let overflow = [0; 4];
    let mut page = [
        &id.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &elements.to_ne_bytes(),
        &overflow,
        body,
    ]
    .concat();
    page.resize(PAGE_SIZE, 0);
    page
}
