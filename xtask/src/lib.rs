//! Development tasks, and the lab of real API servers that tests share with them.

pub mod binary;
pub mod cli;
pub mod clients;
pub mod demo;
pub mod facts;
pub mod lab;
pub mod load;
