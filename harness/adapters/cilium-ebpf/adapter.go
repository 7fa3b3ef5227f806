// Runs cilium/ebpf's CO-RE relocation on requests from standard input, with no kernel.
package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
)

const count = 5

type load struct {
	ByteOffset int64 `json:"byte_offset"`
	ByteSize   int64 `json:"byte_size"`
	LeftShift  int64 `json:"left_shift"`
	RightShift int64 `json:"right_shift"`
	Signed     bool  `json:"signed"`
}

type reply struct {
	Answer  *load  `json:"answer,omitempty"`
	Refused string `json:"refused,omitempty"`
	Crashed string `json:"crashed,omitempty"`
}

// fixups calls btf.CORERelocate, whose parameters have changed in most releases.
func fixups(program *ebpf.CollectionSpec, target *btf.Spec, relocations []*btf.CORERelocation) ([]btf.COREFixup, error) {
	function := reflect.ValueOf(btf.CORERelocate)
	offers := []any{relocations, target, []*btf.Spec{target}, program.ByteOrder, program.Types.TypeID}
	var arguments []reflect.Value
	for index := 0; index < function.Type().NumIn(); index++ {
		for _, offer := range offers {
			if reflect.TypeOf(offer).AssignableTo(function.Type().In(index)) {
				arguments = append(arguments, reflect.ValueOf(offer))
			}
		}
	}
	// Up to 0.10, the program's own types come first.
	if arguments[0].Type() == reflect.TypeOf(target) {
		arguments[0] = reflect.ValueOf(program.Types)
	}
	results := function.Call(arguments)
	err, _ := results[1].Interface().(error)
	return results[0].Interface().([]btf.COREFixup), err
}

func relocate(object, targetBTF []byte) (*load, error) {
	program, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	target, err := btf.LoadSpecFromReader(bytes.NewReader(targetBTF))
	if err != nil {
		return nil, err
	}
	instructions := program.Programs["read"].Instructions[:count]
	relocations := make([]*btf.CORERelocation, count)
	for index := range instructions {
		relocations[index] = btf.CORERelocationMetadata(&instructions[index])
	}
	found, err := fixups(program, target, relocations)
	if err != nil {
		return nil, err
	}
	var values [count]int64
	for index := range instructions {
		instruction := &instructions[index]
		if err := found[index].Apply(instruction); err != nil {
			return nil, err
		}
		if instruction.IsBuiltinCall() {
			return nil, errors.New("the instruction was poisoned")
		}
		values[index] = instruction.Constant
	}
	return &load{values[0], values[1], values[2], values[3], values[4] != 0}, nil
}

func answer(object, targetBTF []byte) (result reply) {
	defer func() {
		if cause := recover(); cause != nil {
			result = reply{Crashed: fmt.Sprint("panic: ", cause)}
		}
	}()
	relocated, err := relocate(object, targetBTF)
	if err != nil {
		return reply{Refused: err.Error()}
	}
	return reply{Answer: relocated}
}

// A request is the lengths of an ELF object and of the target's BTF, and then both.
func main() {
	// The harness starts one process for each core, and nothing here outlives its request.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	requests := bufio.NewReaderSize(os.Stdin, 1<<16)
	replies := bufio.NewWriterSize(os.Stdout, 1<<16)
	encoder := json.NewEncoder(replies)
	for {
		if requests.Buffered() == 0 && replies.Flush() != nil {
			return
		}
		var lengths [2]uint32
		if binary.Read(requests, binary.LittleEndian, &lengths) != nil {
			return
		}
		blobs := make([]byte, lengths[0]+lengths[1])
		if _, err := io.ReadFull(requests, blobs); err != nil {
			return
		}
		if encoder.Encode(answer(blobs[:lengths[0]], blobs[lengths[0]:])) != nil {
			return
		}
	}
}
