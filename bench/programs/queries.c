// Usage: queries ROUNDS [other]. Works on a database in memory, and prints a checksum of the answers.
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

static sqlite3 *db;
static unsigned long long checksum, seed = 1;

static int below(int limit) {
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (seed >> 33) % limit;
}

// Runs a statement, with each parameter a random number below `limit`.
static void repeat(int times, int limit, const char *sql) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(db, sql, -1, &statement, NULL) != SQLITE_OK) {
        fprintf(stderr, "%s\n", sqlite3_errmsg(db));
        exit(1);
    }
    while (times--) {
        for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) sqlite3_bind_int(statement, i, below(limit));
        while (sqlite3_step(statement) == SQLITE_ROW)
            for (int i = 0; i < sqlite3_column_count(statement); i++)
                checksum = checksum * 31 + sqlite3_column_int64(statement, i);
        sqlite3_reset(statement);
    }
    sqlite3_finalize(statement);
}

static void once(const char *sql) { repeat(1, 1, sql); }

static void training(void) {
    once("CREATE TABLE item(id INTEGER PRIMARY KEY, kind INTEGER, name TEXT, price REAL)");
    once("CREATE INDEX by_kind ON item(kind)");
    once("CREATE INDEX by_name ON item(name)");
    repeat(20000, 50000, "INSERT INTO item(kind, name, price) VALUES(?, 'item number ' || ?, ? * 0.25)");
    repeat(1000, 50000, "SELECT count(*), sum(price), max(length(name)) FROM item WHERE kind BETWEEN ?1 AND ?1 + 200");
    repeat(5000, 20000, "UPDATE item SET kind = ?, price = price + 1 WHERE id = ?");
    repeat(2, 10, "SELECT kind % 100, avg(price) FROM item WHERE name LIKE '%' || ? || '%' GROUP BY 1 ORDER BY 2");
    repeat(3000, 50000, "DELETE FROM item WHERE kind = ?");
}

// Another schema and other statements, to judge a profile by work that it has not seen.
static void other(void) {
    once("CREATE TABLE customer(id INTEGER PRIMARY KEY, city TEXT)");
    once("CREATE TABLE sale(customer INTEGER, day INTEGER, amount INTEGER, note TEXT)");
    once("CREATE INDEX by_customer ON sale(customer, day)");
    repeat(4000, 300, "INSERT INTO customer(city) VALUES('city ' || ?)");
    repeat(30000, 4000, "INSERT INTO sale VALUES(?, ? % 365, ?, hex(?))");
    repeat(3, 100, "SELECT count(*), sum(amount) FROM customer JOIN sale ON id = customer WHERE day > ? GROUP BY city");
    repeat(5000, 4000, "SELECT amount FROM sale WHERE customer = ? ORDER BY amount DESC LIMIT 3");
    repeat(1500, 4000, "UPDATE sale SET day = day + 1, note = note || 'x' WHERE customer = ?");
}

int main(int count, char **arguments) {
    for (int rounds = atoi(arguments[1]); rounds--;) {
        sqlite3_open(":memory:", &db);
        once("BEGIN");
        count > 2 ? other() : training();
        once("COMMIT");
        sqlite3_close(db);
    }
    printf("%llx\n", checksum);
}
