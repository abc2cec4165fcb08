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
	"errors"
	"fmt"
	"reflect"
	"slices"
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

// Initialize fills IDs first of all, so that hooks see them and GORM's transaction does not wait for them.
func (p plugin) Initialize(db *gorm.DB) error {
	create := db.Callback().Create()
	return errors.Join(
		create.Before("*").Register("idmint:fill", p.fill),
		create.Before("gorm:create").Register("idmint:note", noteSent),
		create.Before("gorm:save_after_associations").Register("idmint:confirm", confirm),
	)
}

func (p plugin) fill(db *gorm.DB) {
	if db.Error != nil || db.Statement.Schema == nil {
		return
	}
	for _, field := range db.Statement.Schema.Fields {
		option, ok := optionOf(field)
		if !ok {
			continue
		}
		if err := p.fillField(db, field, option); err != nil {
			_ = db.AddError(fmt.Errorf("%s.%s: %w", db.Statement.Schema.Name, field.Name, err))
			return
		}
	}
}

// optionOf reads the field's struct tag. A primary key may have it on a struct that embeds it, as gorm.Model does.
func optionOf(field *schema.Field) (string, bool) {
	if option, ok := field.Tag.Lookup("idmint"); ok || !field.PrimaryKey {
		return option, ok
	}
	outer := field.Schema.ModelType
	for _, name := range field.BindNames[:len(field.BindNames)-1] {
		embedded, _ := outer.FieldByName(name)
		if option, ok := embedded.Tag.Lookup("idmint"); ok {
			return option, true
		}
		if outer = embedded.Type; outer.Kind() == reflect.Pointer {
			outer = outer.Elem()
		}
	}
	return "", false
}

func (p plugin) fillField(db *gorm.DB, field *schema.Field, option string) error {
	statement := db.Statement
	column, err := cellsIn(statement.Context, field, reflect.ValueOf(statement.Dest))
	cells := slices.DeleteFunc(slices.Clone(column), func(c *cell) bool { return !c.isBlank() })
	if err != nil || len(cells) == 0 {
		return err
	}
	columns, isRestricted := statement.SelectAndOmitColumns(true, false)
	switch isSelected, isNamed := columns[field.DBName]; {
	case isNamed && !isSelected && field.PrimaryKey:
		return errors.New("the insert omits it, so the database would make an ID that idmint gives later")
	case isNamed && !isSelected:
		return nil
	case !isNamed && isRestricted:
		statement.Selects = append(slices.Clip(statement.Selects), field.DBName)
	}
	values, err := p.take(statement.Context, field.IndirectFieldType, option, len(cells))
	for index := 0; index < len(cells) && err == nil; index++ {
		err = cells[index].give(values[index])
	}
	db.InstanceSet(filledCells, append(filledIn(db), column...))
	return err
}

func (p plugin) take(ctx context.Context, kind reflect.Type, option string, count int) ([]any, error) {
	tag, flag, _ := strings.Cut(option, ",")
	tag, flag = strings.TrimSpace(tag), strings.TrimSpace(flag)
	switch {
	case flag != "" && flag != "snowflake":
		return nil, fmt.Errorf(`only "snowflake" may follow the tag's name, and not %q`, flag)
	case kind.Kind() == reflect.String:
		return boxed(p.client.BatchText(ctx, tag, count))
	case kind.Size() != 8 || !reflect.Zero(kind).CanInt() && !reflect.Zero(kind).CanUint():
		// GORM would cut an ID down to fit a smaller integer, and so repeat it.
		return nil, fmt.Errorf("an ID needs a 64-bit integer or a string, and not %s", kind)
	case flag == "snowflake":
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
