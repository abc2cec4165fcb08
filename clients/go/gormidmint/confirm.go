package gormidmint

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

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
	isCountOff := db.RowsAffected != countRows(db.Statement.ReflectValue)
	hasReturning := slices.Contains(db.Callback().Create().Clauses, "RETURNING")
	switch {
	case !hasReturning:
		// GORM has overwritten the keys in maps with its guess at what AUTO_INCREMENT made.
		putBack(db, cells)
	case isCountOff:
		// GORM goes by position, so a row that the database has skipped gets the values of the next.
		// Only the IDs can be put back.
		if hasShifted := putBack(db, cells); hasShifted && !returnsOneColumn(db) {
			_ = db.AddError(errors.New("the database skipped a row, and GORM has put returned values into the wrong rows; create these rows one at a time"))
		}
	}
	// MySQL's count cannot show a conflict, and any unique index may cause one, whichever columns the clause names.
	if _, isUpsert := db.Statement.Clauses["ON CONFLICT"]; !isUpsert && !isCountOff {
		return
	}
	for _, field := range db.Statement.Schema.PrimaryFields {
		newKeys := slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return c.field != field || c.given == nil })
		if len(newKeys) > 0 {
			_ = db.AddError(takeBackUnstored(db, newKeys))
		}
	}
}

func countRows(rows reflect.Value) int64 {
	if rows.Kind() == reflect.Slice || rows.Kind() == reflect.Array {
		return int64(rows.Len())
	}
	return 1
}

// putBack gives each cell what the insert has carried, and reports whether any held something else.
func putBack(db *gorm.DB, cells []*cell) (hasChanged bool) {
	for _, c := range cells {
		if c.sent != nil && !c.holds(c.sent) {
			hasChanged = true
			_ = db.AddError(c.set(c.sent))
		}
	}
	return hasChanged
}

func returnsOneColumn(db *gorm.DB) bool {
	returning, ok := db.Statement.Clauses["RETURNING"].Expression.(clause.Returning)
	return ok && len(returning.Columns) == 1 && returning.Columns[0].Name != "*"
}

// takeBackUnstored empties the keys that are not in the table, and fails if children were to refer to one.
func takeBackUnstored(db *gorm.DB, cells []*cell) error {
	field := cells[0].field
	var keys []any
	for _, c := range cells {
		keys = append(keys, c.given)
	}
	var stored []string
	// The setting keeps GORM's dbresolver from asking a replica, which may not have the rows yet.
	table := db.Session(&gorm.Session{NewDB: true}).Set("gorm:db_resolver:write", true).Table(db.Statement.Table)
	table.Statement.TableExpr = db.Statement.TableExpr
	if err := table.Where(clause.IN{Column: field.DBName, Values: keys}).Pluck(field.DBName, &stored).Error; err != nil {
		return err
	}
	isStored := map[string]bool{}
	for _, key := range stored {
		// PostgreSQL pads a CHAR.
		isStored[strings.TrimRight(key, " ")] = true
	}
	var fault error
	for _, c := range cells {
		if isStored[strings.TrimRight(fmt.Sprint(c.given), " ")] || !c.holds(c.given) {
			continue
		}
		fault = cmp.Or(fault, c.set(nil))
		if fault == nil && c.hasChildrenToSave(db.Statement) {
			fault = fmt.Errorf("%s met a conflict, so its ID is not known and its associations cannot be saved", field.Schema.Name)
		}
	}
	return fault
}

func (c *cell) hasChildrenToSave(statement *gorm.Statement) bool {
	if c.inMap != nil {
		return false
	}
	columns, isRestricted := statement.SelectAndOmitColumns(true, false)
	relations := &c.field.Schema.Relationships
	return slices.ContainsFunc(slices.Concat(relations.HasOne, relations.HasMany, relations.Many2Many), func(r *schema.Relationship) bool {
		if isSelected, isNamed := columns[r.Name]; !isSelected && (isNamed || isRestricted) {
			return false
		}
		children, isZero := r.Field.ValueOf(c.ctx, c.inStruct)
		return !isZero && countRows(reflect.Indirect(reflect.ValueOf(children))) > 0
	})
}
