//! `kubemeld convert`, with real kubectl and API servers judging its output.

mod files;
mod newer_clients;
mod older_forms;
mod on_servers;
mod repositories;
mod roles;
