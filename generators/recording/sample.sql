CREATE USER webapp IN ROLE pg_read_all_data, pg_write_all_data;
CREATE USER reports IN ROLE pg_read_all_data;
CREATE USER dana IN ROLE pg_read_all_data;
CREATE DATABASE shop;
CREATE DATABASE billing;

\connect shop
CREATE TABLE customers (id int PRIMARY KEY, name text, tier text);
CREATE TABLE contacts (name text, email text PRIMARY KEY);
CREATE TABLE categories (id int PRIMARY KEY, name text, parent_id int REFERENCES categories);
CREATE TABLE products (id int PRIMARY KEY, name text, category_id int REFERENCES categories);
CREATE TABLE stock (product_id int REFERENCES products, region text, quantity int, PRIMARY KEY (product_id, region));
CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers, status text, channel text, total numeric);
CREATE TABLE items (id int PRIMARY KEY, order_id int REFERENCES orders, product_id int REFERENCES products);

INSERT INTO customers SELECT n, 'Customer ' || n, CASE n % 13 WHEN 0 THEN 'gold' ELSE 'basic' END FROM generate_series(1, 40) n;
INSERT INTO contacts SELECT name, 'shop' || id || '@example.com' FROM customers;
INSERT INTO categories VALUES (1, 'Home', NULL), (4, 'Kitchen', 1), (9, 'Kettles', 4);
INSERT INTO products SELECT n, 'Kettle ' || n, 9 FROM generate_series(1, 20) n;
INSERT INTO stock SELECT id, region, (id * ascii(region)) % 23 FROM products, unnest('{north,south,east,west}'::text[]) region;
INSERT INTO orders
SELECT n, 1 + n % 40, CASE n % 7 WHEN 0 THEN 'cancelled' ELSE 'placed' END, ('{web,app,phone}'::text[])[1 + n % 3], n * 37 % 250
FROM generate_series(1, 200) n;
INSERT INTO items SELECT n, 1 + n % 200, 1 + n % 19 FROM generate_series(1, 500) n;

\connect billing
CREATE TABLE contacts (name text, email text PRIMARY KEY);
CREATE TABLE invoices (id int PRIMARY KEY, customer_id int, amount numeric);
CREATE TABLE payments (id int PRIMARY KEY, invoice_id int REFERENCES invoices, method text, amount numeric, refunded bool);

INSERT INTO contacts SELECT 'Payer ' || n, 'payer' || n || '@example.com' FROM generate_series(1, 15) n;
INSERT INTO invoices SELECT 500 + n, 1 + n % 40, n * 37 % 250 FROM generate_series(1, 80) n;
INSERT INTO payments
SELECT id - 500, id, ('{card,transfer,voucher}'::text[])[1 + id % 3], amount, id % 11 = 0 FROM invoices WHERE id % 5 > 0;
