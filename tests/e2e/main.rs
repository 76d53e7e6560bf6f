//! The `kubemeld` binary between real clients and real API servers.
//!
//! All of it is one test binary, so that the servers start once.

mod acceptance;
mod catalog;
mod clients;
mod convert;
mod custom_resources;
mod demo;
mod each_member;
mod fleet_read;
mod fleet_write;
mod golden;
mod lifecycle;
mod overrides;
mod rules;
mod schema;
mod serve;
mod split;
mod stages;
mod support;
mod sync;
mod team;
mod translate;
