// Package gormidmint gives rows their IDs from idmint when GORM creates them.
//
//	type Order struct {
//		ID int64 `idmint:"order"`
//	}
//
//	err := db.Use(gormidmint.New(client))
//
// An integer field gets an ID of a segment tag or, with `idmint:"event,snowflake"`, of a snowflake tag.
// A string field gets the tag's business number. A field that is not zero keeps its value.
package gormidmint

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	idmint "github.com/idmint/idmint/clients/go"
)

type plugin struct {
	client *idmint.Client
}

// New gives the plugin to pass to [gorm.DB.Use]. The client stays the caller's to close.
func New(client *idmint.Client) gorm.Plugin {
	return plugin{client}
}

func (plugin) Name() string {
	return "idmint"
}

// Initialize puts the plugin first, so that hooks see the IDs and GORM's transaction does not wait for them.
func (p plugin) Initialize(db *gorm.DB) error {
	return db.Callback().Create().Before("*").Register("idmint:fill", p.fill)
}

func (p plugin) fill(db *gorm.DB) {
	if db.Error != nil || db.Statement.Schema == nil {
		return
	}
	for _, field := range db.Statement.Schema.Fields {
		option, ok := field.Tag.Lookup("idmint")
		if !ok {
			continue
		}
		if err := p.fillField(db.Statement, field, option); err != nil {
			_ = db.AddError(fmt.Errorf("%s.%s: %w", db.Statement.Schema.Name, field.Name, err))
			return
		}
	}
}

func (p plugin) fillField(statement *gorm.Statement, field *schema.Field, option string) error {
	blanks := blanksIn(statement.Context, field, reflect.ValueOf(statement.Dest))
	if len(blanks) == 0 {
		return nil
	}
	values, err := p.take(statement.Context, field.IndirectFieldType, option, len(blanks))
	for index := 0; index < len(blanks) && err == nil; index++ {
		err = blanks[index](values[index])
	}
	return err
}

// blanksIn gives a setter for each row that lacks the field. Rows are structs or maps, alone or in a list.
func blanksIn(ctx context.Context, field *schema.Field, rows reflect.Value) (blanks []func(any) error) {
	switch rows.Kind() {
	case reflect.Pointer, reflect.Interface:
		return blanksIn(ctx, field, rows.Elem())
	case reflect.Slice, reflect.Array:
		for index := range rows.Len() {
			blanks = append(blanks, blanksIn(ctx, field, rows.Index(index))...)
		}
	case reflect.Struct:
		if rows.Type() != field.Schema.ModelType || !rows.CanAddr() {
			return append(blanks, func(any) error { return fmt.Errorf("pass a pointer to %s", field.Schema.Name) })
		}
		if _, isZero := field.ValueOf(ctx, rows); isZero {
			blanks = append(blanks, func(value any) error { return field.Set(ctx, rows, value) })
		}
	case reflect.Map:
		if row, ok := rows.Interface().(map[string]any); ok && row != nil && row[field.Name] == nil && row[field.DBName] == nil {
			blanks = append(blanks, func(value any) error {
				delete(row, field.Name)
				row[field.DBName] = value
				return nil
			})
		}
	}
	return blanks
}

func (p plugin) take(ctx context.Context, kind reflect.Type, option string, count int) ([]any, error) {
	tag, isSnowflake := strings.CutSuffix(option, ",snowflake")
	switch {
	case kind.Kind() == reflect.String:
		return boxed(p.client.BatchText(ctx, tag, count))
	case kind.Size() != 8 || !reflect.Zero(kind).CanInt() && !reflect.Zero(kind).CanUint():
		// GORM would cut an ID down to fit a smaller integer, and so repeat it.
		return nil, fmt.Errorf("an ID needs a 64-bit integer or a string, and not %s", kind)
	case isSnowflake:
		return boxed(p.client.Snowflakes(ctx, tag, count))
	default:
		return boxed(p.client.Batch(ctx, tag, count))
	}
}

func boxed[T any](values []T, err error) ([]any, error) {
	boxes := make([]any, len(values))
	for index, value := range values {
		boxes[index] = value
	}
	return boxes, err
}
