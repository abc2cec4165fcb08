package gormidmint

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	"gorm.io/gorm/schema"
)

// A cell is one field of one row. The row is a map, or else a struct.
type cell struct {
	ctx      context.Context
	field    *schema.Field
	inMap    map[string]any
	inStruct reflect.Value
	// given is what the plugin has put there.
	given any
	// sent is what the insert has carried, which a hook may have changed. It is nil for a blank.
	sent any
}

// cellsIn gives the field of each row. Rows come alone or in a list.
func cellsIn(ctx context.Context, field *schema.Field, rows reflect.Value) (cells []*cell, _ error) {
	switch rows.Kind() {
	case reflect.Pointer, reflect.Interface:
		return cellsIn(ctx, field, rows.Elem())
	case reflect.Slice, reflect.Array:
		for index := range rows.Len() {
			more, err := cellsIn(ctx, field, rows.Index(index))
			if err != nil {
				return nil, err
			}
			cells = append(cells, more...)
		}
	case reflect.Struct:
		if rows.Type() != field.Schema.ModelType || !rows.CanAddr() {
			return nil, fmt.Errorf("a row must be a map or a pointer to %s, and not %s", field.Schema.ModelType, rows.Type())
		}
		cells = []*cell{{ctx: ctx, field: field, inStruct: rows}}
	case reflect.Map:
		if row, ok := rows.Interface().(map[string]any); ok && row != nil {
			cells = []*cell{{ctx: ctx, field: field, inMap: row}}
		}
	}
	return cells, nil
}

// value is what the cell holds, or points to. It is not valid for nil.
func (c *cell) value() reflect.Value {
	if c.inMap == nil {
		value, _ := c.field.ValueOf(c.ctx, c.inStruct)
		return reflect.Indirect(reflect.ValueOf(value))
	}
	return reflect.Indirect(reflect.ValueOf(cmp.Or(c.inMap[c.field.DBName], c.inMap[c.field.Name])))
}

func (c *cell) isBlank() bool {
	return !c.value().IsValid() || c.value().IsZero()
}

// holds allows for a field whose type is not that of the ID.
func (c *cell) holds(id any) bool {
	wanted, held := reflect.ValueOf(id), c.value()
	return !c.isBlank() && wanted.CanConvert(held.Type()) &&
		reflect.DeepEqual(wanted.Convert(held.Type()).Interface(), held.Interface())
}

func (c *cell) give(value any) error {
	c.given = value
	return c.set(value)
}

// set empties the cell if value is nil.
func (c *cell) set(value any) error {
	if c.inMap == nil {
		// A pointer to zero may be shared, so the value must not be written through it.
		c.field.ReflectValueOf(c.ctx, c.inStruct).SetZero()
		if value == nil {
			return nil
		}
		return c.field.Set(c.ctx, c.inStruct, value)
	}
	delete(c.inMap, c.field.Name)
	c.inMap[c.field.DBName] = value
	return nil
}
