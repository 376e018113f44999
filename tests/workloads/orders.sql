-- A few seconds of inserts, indexing, joins and sorting, with a result that never varies.
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, cents INTEGER, note TEXT);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 600000)
INSERT INTO orders
SELECT n, n * 7919 % 50021, n * 104729 % 9973, printf('order %x', n * 2654435761 % 1000003)
FROM counter;
CREATE INDEX orders_by_customer ON orders(customer);
SELECT count(*), sum(a.cents > b.cents)
FROM orders a JOIN orders b USING (customer) WHERE a.id % 3 = 0;
SELECT count(DISTINCT upper(note)) FROM orders WHERE note LIKE '%a%';
DROP TABLE orders;
