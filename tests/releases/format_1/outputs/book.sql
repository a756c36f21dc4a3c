-- A tree rule book, written by rulekit 0.1.0 for duckdb.
-- SHA-256 of its book.json: 4ef7243b95aca07b43d77a07072576e88cac2bd5668fc7597eeb044fe82727d6
-- The first stages read the cells. x_cell is NULL for a blank, and x also for text that
-- is no number. The rules follow, and the first WHEN that holds decides. One that gives
-- 'DEFAULT' stops a row that a rule cannot judge. The last SELECT words the answers.
WITH "rulekit_cells" AS (
SELECT
  CASE
    WHEN TYPEOF("rulekit_source"."x") IN ('FLOAT', 'DOUBLE') AND CAST("rulekit_source"."x" AS TEXT) LIKE '%nan' THEN NULL
    ELSE NULLIF(CAST("rulekit_source"."x" AS TEXT) COLLATE C, '')
  END AS "x_cell",
  "rulekit_source" AS "own_columns"
FROM "applicants" AS "rulekit_source"
),
"rulekit_numbers" AS (
SELECT
  *,
  CASE WHEN "x_cell" SIMILAR TO '[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?|-?inf|-?Infinity' THEN CAST("x_cell" AS DOUBLE) END AS "x"
FROM "rulekit_cells"
),
"rulekit_rules" AS (
SELECT
  *,
  CASE
    WHEN "x" > 1 THEN 'R01'
    WHEN "x" <= 1 THEN 'R02'
    ELSE 'DEFAULT'
  END AS "rule"
FROM "rulekit_numbers"
)
SELECT
  "own_columns".*,
  "rule" AS "rule",
  CASE "rule"
    WHEN 'R01' THEN 'decline'
    WHEN 'R02' THEN 'approve'
    WHEN 'DEFAULT' THEN 'refer'
  END AS "decision",
  CAST(CASE "rule"
    WHEN 'R01' THEN 0.933333
    WHEN 'R02' THEN 0.0307692
    ELSE 0.4
  END AS DOUBLE) AS "risk",
  CASE "rule"
    WHEN 'R01' THEN 'Higher risk: x is over 1'
    WHEN 'R02' THEN 'Lower risk: x is at most 1'
    WHEN 'DEFAULT' THEN 'A value is blank, new or unreadable, so no rule can decide.'
  END AS "reason"
FROM "rulekit_rules"
-- If a name is ambiguous here, the table has such a column: export with --prefix.
WHERE NOT EXISTS (SELECT "rule", "decision", "risk", "reason"
  FROM "applicants", (SELECT 1 AS "rule", 1 AS "decision", 1 AS "risk", 1 AS "reason") AS export_with_a_prefix WHERE 1 = 0)
