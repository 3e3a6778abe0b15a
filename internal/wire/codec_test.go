package wire

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// fill draws every field by reflection, so that a field added to a type and
// not to its table fails the round trip.
func fill(t *rapid.T, v reflect.Value) {
	switch v.Interface().(type) {
	case time.Duration:
		v.SetInt(rapid.Int64Range(0, 1e8).Draw(t, "tenths") * int64(Resolution))
		return
	case Phase, ProcState, Kind:
		v.SetUint(rapid.Uint64Range(0, uint64(Unseen)).Draw(t, "enum"))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i))
		}
	case reflect.Slice:
		n := rapid.IntRange(0, 3).Draw(t, "length")
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(t, v.Index(i))
		}
	case reflect.Pointer:
		if rapid.Bool().Draw(t, "present") {
			v.Set(reflect.New(v.Type().Elem()))
			fill(t, v.Elem())
		}
	case reflect.String:
		v.SetString(rapid.SampledFrom([]string{"", "MPI_Bcast", "solver.f90", "größe"}).Draw(t, "text"))
	case reflect.Bool:
		v.SetBool(rapid.Bool().Draw(t, "flag"))
	case reflect.Float64:
		v.SetFloat(rapid.Float64Range(-1e300, 1e300).Draw(t, "real"))
	case reflect.Int32, reflect.Int64:
		v.SetInt(rapid.Int64().Draw(t, "signed"))
	default:
		v.SetUint(rapid.Uint64().Draw(t, "unsigned"))
	}
}

func drawBatch(t *rapid.T) *Batch {
	b := &Batch{Node: "n1", Incarnation: rapid.Uint64().Draw(t, "incarnation"), Now: time.Duration(rapid.Int64().Draw(t, "now"))}
	fill(t, reflect.ValueOf(&b.Frames).Elem())
	fill(t, reflect.ValueOf(&b.Output).Elem())
	for i := range b.Frames {
		f := &b.Frames[i]
		f.Launch, f.Seq, f.Interval = fmt.Sprint("launch", i), f.Seq/4+1, f.Interval%maxInterval
		for j := range f.Ranks {
			r := &f.Ranks[j]
			r.Rank = int32(j*256) + r.Rank&255
			for k := 0; r.Detail != nil && k < len(r.Detail.Comms); k++ {
				c := &r.Detail.Comms[k]
				c.Size, c.RemoteSize, c.Side = c.Size&0xffff, c.RemoteSize&0xffff, c.Side&1
			}
		}
	}
	for i := range b.Output {
		c := &b.Output[i]
		c.Launch, c.Rank, c.Stream, c.Offset = "a"+c.Launch, c.Rank&0xffff, c.Stream&1+1, c.Offset&(1<<60-1)
	}
	return b
}

func roundTrip(t rapid.TB, b *Batch) *Batch {
	t.Helper()
	data, err := EncodeBatch(b)
	if err != nil {
		t.Fatal(err)
	}
	got, err := DecodeBatch(data)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestEveryFieldSurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawBatch(t)
		if diff := cmp.Diff(want, roundTrip(t, want), cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	})
}
