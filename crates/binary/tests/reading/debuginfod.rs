//! Binaries, debug information and source come from a real debuginfod server on loopback.

#![cfg(feature = "debuginfod")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::rig::{PROGRAM, call, find, inlined_frames, open};
use skidless_binary::{Finder, SearchPaths, Unavailable, build_id_of};
use skidless_testkit::{Scratch, need, tool};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn asking(port: u16, cache: &Path) -> SearchPaths {
    SearchPaths {
        debuginfod_urls: vec![format!("http://127.0.0.1:{port}/")],
        debuginfod_cache: Some(cache.to_owned()),
        ..SearchPaths::default()
    }
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Found without binding it: a child of another test could inherit that socket until it executes.
/// It lies below the ports that the kernel hands out.
fn unused_port() -> u16 {
    let sockets = ["tcp", "tcp6"].map(|it| fs::read_to_string(format!("/proc/net/{it}")));
    let sockets = String::from_iter(sockets.into_iter().flatten());
    let first = 20_000 + (std::process::id() % 10_000) as u16;
    (first..).find(|port| !sockets.contains(&format!(":{port:04X} "))).unwrap()
}

#[test]
fn everything_is_downloaded_once() {
    let scratch = Scratch::default();
    let program = need!(scratch.build("g++", "names.cpp", PROGRAM, "-O2 -g -Wl,--build-id"));
    let (expected, id) = (inlined_frames(&open(&program)), build_id_of(&program).unwrap());
    fs::create_dir(scratch.path("served")).unwrap();
    need!(call(&scratch, "objcopy --only-keep-debug names served/names.debug"));
    need!(call(&scratch, "objcopy --strip-all names served/names"));
    fs::remove_file(&program).unwrap();

    let port = unused_port();
    let mut command = scratch.command(need!(tool("debuginfod")));
    command.args(["-F", "-c1", "-C2", "-d", "index", "-p", &port.to_string(), "served"]);
    let server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());

    // This path leads nowhere here, but is the right one once it is tidied.
    let roundabout = scratch.path("absent/../names.cpp");

    // The server lists its files one by one, and a cache would remember what it lacked.
    let started = Instant::now();
    let (cache, finder, binary, source) = loop {
        let cache = Scratch::default();
        let finder = Finder::new(asking(port, cache.folder()));
        if let Ok(binary) = finder.user(program.as_os_str().as_bytes(), Some(&id), None)
            && binary.files().len() == 2
            && let Ok(source) = finder.source_file(&binary, roundabout.to_str().unwrap())
        {
            break (cache, finder, binary, source);
        }
        assert!(started.elapsed().as_secs() < 120, "{:?}", finder.server_failures());
        std::thread::sleep(Duration::from_millis(100));
    };
    assert_eq!(inlined_frames(&binary), expected);
    assert_eq!((&*source.text, source.modified), (PROGRAM, None));
    assert_eq!(finder.user(b"/other", Some(&[1; 20]), None).unwrap_err(), Unavailable::Missing);
    assert!(finder.server_failures().is_empty());

    drop(server);
    let cached = find(asking(port, cache.folder()), &program, Some(&id)).unwrap();
    assert_eq!(inlined_frames(&cached), expected);
}

#[test]
fn a_server_that_sends_the_wrong_build_is_not_asked_again() {
    let scratch = Scratch::default();
    let wrong = need!(scratch.build("gcc", "wrong.c", "int main() {}", "-Wl,--build-id"));
    let (listener, port) = listen();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let body = fs::read(wrong).unwrap();
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
        listener
    });
    let finder = Finder::new(asking(port, &scratch.path("cache")));
    assert_eq!(finder.user(b"/gone", Some(&[1; 20]), None).unwrap_err(), Unavailable::Missing);
    assert!(finder.server_failures()[0].contains("another build id"));

    let listener = server.join().unwrap();
    listener.set_nonblocking(true).unwrap();
    assert!(finder.user(b"/gone", Some(&[2; 20]), None).is_err());
    assert!(listener.accept().is_err());
}
