package gormidmint

import (
	"fmt"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"
)

// givenKeys names the statement's primary keys that the plugin has filled, as []cell.
const givenKeys = "idmint:given"

// confirm runs after the insert, and sees to it that no row in memory has a key that its table lacks.
func confirm(db *gorm.DB) {
	given, ok := db.InstanceGet(givenKeys)
	if !ok || db.Error != nil || db.DryRun {
		return
	}
	db.InstanceSet(givenKeys, nil)
	cells, _ := given.([]cell)
	if len(cells) == 0 {
		return
	}
	if !slices.Contains(db.Callback().Create().Clauses, "RETURNING") {
		// GORM has overwritten the keys in maps with its guess at what AUTO_INCREMENT made.
		for _, c := range cells {
			if c.inMap != nil {
				_ = c.set(c.given)
			}
		}
	}
	if mayHaveMetOtherRows(db, cells) {
		_ = db.AddError(takeBackUnstored(db, cells))
	}
}

// mayHaveMetOtherRows reports whether a conflict may have kept a row with a new key from being inserted.
func mayHaveMetOtherRows(db *gorm.DB, cells []cell) bool {
	onConflict, ok := db.Statement.Clauses["ON CONFLICT"].Expression.(clause.OnConflict)
	// GORM itself names the primary key when it saves associations, and each row then counts once.
	isOnKey := len(onConflict.Columns) == 1 && onConflict.Columns[0].Name == cells[0].field.DBName
	return ok && !isOnKey || db.RowsAffected != int64(len(cells))
}

// takeBackUnstored empties the keys that are not in the table, and fails if children were to refer to one.
func takeBackUnstored(db *gorm.DB, cells []cell) error {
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
		if _, isStored := slices.BinarySearch(stored, fmt.Sprint(c.given)); err != nil || isStored || !c.holdsGiven() {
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
