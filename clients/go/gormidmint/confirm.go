package gormidmint

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// filledCells names the statement's cells, as []*cell, of each field that the plugin has filled in some row.
const filledCells = "idmint:filled"

func filledIn(db *gorm.DB) []*cell {
	value, _ := db.InstanceGet(filledCells)
	cells, _ := value.([]*cell)
	return cells
}

// noteSent runs just before the insert.
func noteSent(db *gorm.DB) {
	for _, c := range filledIn(db) {
		if !c.isBlank() {
			c.sent = c.value().Interface()
		}
	}
}

// confirm runs after the insert, and sees to it that no row in memory has another's ID, or a key that its table lacks.
func confirm(db *gorm.DB) {
	cells := filledIn(db)
	db.InstanceSet(filledCells, nil)
	if len(cells) == 0 || db.Error != nil || db.DryRun {
		return
	}
	rows := countRows(db.Statement.ReflectValue)
	// Without RETURNING, GORM overwrites the keys in maps with its guess at what AUTO_INCREMENT made. With it, GORM
	// goes by position, so a row that the database has skipped gets the values of the next.
	if !slices.Contains(db.Callback().Create().Clauses, "RETURNING") || db.RowsAffected != rows {
		for _, c := range cells {
			if c.sent != nil && !c.holds(c.sent) {
				_ = db.AddError(c.set(c.sent))
			}
		}
	}
	newKeys := slices.DeleteFunc(cells, func(c *cell) bool {
		return c.given == nil || c.field != db.Statement.Schema.PrioritizedPrimaryField
	})
	if len(newKeys) > 0 && mayHaveMetOtherRows(db, newKeys, rows) {
		_ = db.AddError(takeBackUnstored(db, newKeys))
	}
}

func countRows(rows reflect.Value) int64 {
	if rows.Kind() == reflect.Slice || rows.Kind() == reflect.Array {
		return int64(rows.Len())
	}
	return 1
}

// mayHaveMetOtherRows reports whether a conflict may have kept a row with a new key from being inserted.
func mayHaveMetOtherRows(db *gorm.DB, newKeys []*cell, rows int64) bool {
	onConflict, ok := db.Statement.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	// GORM itself names the primary key when it saves associations, and each row then counts once.
	isOnKey := len(onConflict.Columns) == 1 && onConflict.Columns[0].Name == newKeys[0].field.DBName
	return ok && !isOnKey || db.RowsAffected != rows || int64(len(newKeys)) != rows
}

// takeBackUnstored empties the keys that are not in the table, and fails if children were to refer to one.
func takeBackUnstored(db *gorm.DB, cells []*cell) error {
	field := cells[0].field
	var keys []any
	for _, c := range cells {
		keys = append(keys, c.given)
	}
	var stored []string
	table := db.Session(&gorm.Session{NewDB: true}).Table(db.Statement.Table)
	table.Statement.TableExpr = db.Statement.TableExpr
	err := table.Where(clause.IN{Column: field.DBName, Values: keys}).Pluck(field.DBName, &stored).Error
	slices.Sort(stored)
	for _, c := range cells {
		if _, isStored := slices.BinarySearch(stored, fmt.Sprint(c.given)); err != nil || isStored || !c.holds(c.given) {
			continue
		}
		if err = c.set(nil); err == nil && c.hasChildren() {
			err = fmt.Errorf("%s met a conflict, so its ID is not known and its associations cannot be saved", field.Schema.Name)
		}
	}
	return err
}

func (c *cell) hasChildren() bool {
	if c.inMap != nil {
		return false
	}
	relations := &c.field.Schema.Relationships
	return slices.ContainsFunc(slices.Concat(relations.HasOne, relations.HasMany, relations.Many2Many), func(r *schema.Relationship) bool {
		_, isZero := r.Field.ValueOf(c.ctx, c.inStruct)
		return !isZero
	})
}
