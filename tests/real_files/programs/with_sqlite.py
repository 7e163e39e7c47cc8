"""Moves money between accounts, in many small transactions. The argument is the journal mode."""

import sqlite3
import sys
import time

db = sqlite3.connect("bank.db")
db.execute(f"pragma journal_mode={sys.argv[1]}")
db.execute("pragma wal_autocheckpoint=40")
db.execute("create table accounts(id integer primary key, balance)")
db.execute("create table transfers(step, note)")
db.executemany("insert into accounts values(?, 100)", [(i,) for i in range(2000)])
db.commit()
for step in range(150):
    db.execute("update accounts set balance = balance + ? where id % 97 = ?", (step, step % 97))
    db.execute("insert into transfers values(?, ?)", (step, "x" * 700))
    db.commit()
    if step == 90:
        db.execute("delete from transfers where step % 3 = 0")
        db.commit()
        db.execute("vacuum")
    time.sleep(0.003)
print(db.execute("select count(*), (select sum(balance) from accounts) from transfers").fetchone())
db.close()
