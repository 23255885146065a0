//! A keyspace in this process, as a target for generated commands.

use holdover_commands::testing::Harness;
use holdover_testkit::Value;
use holdover_testkit::differential::Target;
use holdover_testkit::generate::Args;

#[derive(Default)]
pub struct Local(pub Harness);

impl Local {
    pub fn call(&mut self, args: &Args) -> Value {
        if args[0] == b"SELECT" {
            self.0.db = holdover_commands::args::database(&args[1]).unwrap();
            self.0.effects.clear();
            return Value::Simple("OK".into());
        }
        Value::parse(&self.0.run(args))
    }
}

impl Target for Local {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        commands.iter().map(|args| self.call(args)).collect()
    }
}
