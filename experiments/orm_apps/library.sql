CREATE TABLE publisher (id integer PRIMARY KEY, name text, country text);
CREATE TABLE author (id integer PRIMARY KEY, name text, born integer);
CREATE TABLE member (id integer PRIMARY KEY, name text, city text);
CREATE TABLE book (
    id integer PRIMARY KEY, title text, year integer, copies integer,
    author_id integer REFERENCES author, publisher_id integer REFERENCES publisher
);
CREATE TABLE review (id integer PRIMARY KEY, stars integer, book_id integer REFERENCES book, written_by_id integer REFERENCES member);
CREATE TABLE job (id integer PRIMARY KEY, state text);

INSERT INTO publisher SELECT n, 'Publisher ' || n, 'country ' || n % 4 FROM generate_series(1, 13) n;
INSERT INTO author SELECT n, 'Author ' || n, 1940 + n % 20 FROM generate_series(1, 83) n;
INSERT INTO member SELECT n, 'Member ' || n, 'city ' || n % 9 FROM generate_series(1, 47) n;
INSERT INTO book SELECT n, 'Book ' || n, 1980 + n % 40, 3, 1 + n * 7 % 83, 1 + n % 13 FROM generate_series(1, 240) n;
INSERT INTO review SELECT n, 1 + n % 5, 1 + n % 240, 1 + n * 3 % 47 FROM generate_series(1, 700) n;
DELETE FROM review WHERE book_id % 7 = 0;
INSERT INTO job SELECT n, 'running' FROM generate_series(1, 20) n;
