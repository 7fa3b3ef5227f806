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
	"sort"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

const count = 5

// The first word of a request.
const (
	fieldRequest = iota
	objectRequest
)

type load struct {
	ByteOffset int64 `json:"byte_offset"`
	ByteSize   int64 `json:"byte_size"`
	LeftShift  int64 `json:"left_shift"`
	RightShift int64 `json:"right_shift"`
	Signed     bool  `json:"signed"`
}

// site is one relocation of a whole object.
type site struct {
	Section, Offset, Index, TypeID, AccessOffset, Kind, Opcode uint32
	Displacement, Low, High                                    int32
}

type patch struct {
	Opcode   uint8 `json:"opcode"`
	Offset   int16 `json:"offset"`
	Constant int64 `json:"constant"`
}

// place is a function, and an instruction of it.
type place struct {
	function string
	index    uint32
}

type reply struct {
	Answer  any    `json:"answer,omitempty"`
	Refused string `json:"refused,omitempty"`
	Crashed string `json:"crashed,omitempty"`
}

// fixups calls btf.CORERelocate, whose parameters have changed in most releases.
func fixups(program *ebpf.CollectionSpec, targets []*btf.Spec, relocations []*btf.CORERelocation) ([]btf.COREFixup, error) {
	function := reflect.ValueOf(btf.CORERelocate)
	// Releases that take one target do not look in modules.
	target := targets[0]
	offers := []any{relocations, target, targets, program.ByteOrder, program.Types.TypeID}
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

func relocateField(object, targetBTF []byte) (any, error) {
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
	found, err := fixups(program, []*btf.Spec{target}, relocations)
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

// All the requests to one process that name files name the same ones.
var fromFiles []*btf.Spec

func readTargets(targetBTF, paths []byte) ([]*btf.Spec, error) {
	if len(paths) == 0 {
		target, err := btf.LoadSpecFromReader(bytes.NewReader(targetBTF))
		return []*btf.Spec{target}, err
	}
	if fromFiles != nil {
		return fromFiles, nil
	}
	var targets []*btf.Spec
	for _, path := range split(paths) {
		contents, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var target *btf.Spec
		if targets == nil {
			target, err = btf.LoadSpecFromReader(bytes.NewReader(contents))
		} else {
			target, err = btf.LoadSplitSpecFromReader(bytes.NewReader(contents), targets[0])
		}
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	fromFiles = targets
	return targets, nil
}

// split takes strings that each end with a zero.
func split(blob []byte) []string {
	parts := strings.Split(string(blob), "\x00")
	return parts[:len(parts)-1]
}

// encoded gives an instruction as the kernel would get it, or nil if it is poisoned and has kept its size.
func encoded(instruction asm.Instruction, size uint64) (*patch, error) {
	isPoisoned := instruction.IsBuiltinCall() || instruction.OpCode.IsDWordLoad() && instruction.Dst == asm.R10
	if isPoisoned && instruction.Size() == size {
		return nil, nil
	}
	var out bytes.Buffer
	if _, err := instruction.Marshal(&out, binary.LittleEndian); err != nil {
		return nil, err
	}
	raw := out.Bytes()
	constant := int64(int32(binary.LittleEndian.Uint32(raw[4:])))
	if instruction.OpCode.IsDWordLoad() {
		constant = int64(binary.LittleEndian.Uint32(raw[12:]))<<32 | int64(uint32(constant))
	}
	return &patch{raw[0], int16(binary.LittleEndian.Uint16(raw[2:])), constant}, nil
}

// relocateProgram does what loading a program does: it relocates it together with the functions that it calls.
func relocateProgram(object *ebpf.CollectionSpec, name string, targets []*btf.Spec, patches map[place]*patch) error {
	var relocations []*btf.CORERelocation
	var instructions []asm.Instruction
	var places []place
	var next place
	for _, instruction := range object.Programs[name].Instructions {
		if instruction.Symbol() != "" {
			next = place{instruction.Symbol(), 0}
		}
		if relocation := btf.CORERelocationMetadata(&instruction); relocation != nil {
			relocations = append(relocations, relocation)
			instructions = append(instructions, instruction)
			places = append(places, next)
		}
		next.index += uint32(instruction.Size() / asm.InstructionSize)
	}
	if len(relocations) == 0 {
		return nil
	}
	found, err := fixups(object, targets, relocations)
	for index := 0; index < len(found) && err == nil; index++ {
		size := instructions[index].Size()
		if err = found[index].Apply(&instructions[index]); err == nil {
			patches[places[index]], err = encoded(instructions[index], size)
		}
	}
	return err
}

func relocateObject(elf, targetBTF, paths, records, functions []byte) (any, error) {
	targets, err := readTargets(targetBTF, paths)
	if err != nil {
		return nil, err
	}
	object, err := ebpf.LoadCollectionSpecFromReader(bytes.NewReader(elf))
	if err != nil {
		return nil, err
	}
	var names []string
	for name := range object.Programs {
		names = append(names, name)
	}
	sort.Strings(names)
	patches := map[place]*patch{}
	for _, name := range names {
		if err := relocateProgram(object, name, targets, patches); err != nil {
			return nil, err
		}
	}
	answer := []*patch{}
	sites := bytes.NewReader(records)
	for _, function := range split(functions) {
		var one site
		if err := binary.Read(sites, binary.LittleEndian, &one); err != nil {
			return nil, err
		}
		patched, isRelocated := patches[place{function, one.Index}]
		if !isRelocated {
			patched = &patch{uint8(one.Opcode), int16(one.Displacement), int64(one.High)<<32 | int64(uint32(one.Low))}
		}
		answer = append(answer, patched)
	}
	return answer, nil
}

func answer(kind uint32, blobs [][]byte) (result reply) {
	defer func() {
		if cause := recover(); cause != nil {
			result = reply{Crashed: fmt.Sprint("panic: ", cause)}
		}
	}()
	var err error
	if kind == fieldRequest {
		result.Answer, err = relocateField(blobs[0], blobs[1])
	} else {
		result.Answer, err = relocateObject(blobs[0], blobs[1], blobs[2], blobs[3], blobs[4])
	}
	if err != nil {
		return reply{Refused: err.Error()}
	}
	return result
}

func readWord(requests io.Reader) uint32 {
	var word [4]byte
	if _, err := io.ReadFull(requests, word[:]); err != nil {
		os.Exit(0)
	}
	return binary.LittleEndian.Uint32(word[:])
}

// A request is its kind, and blobs that each follow their length: an ELF object and a kernel's BTF, and for a whole
// object also the files that hold the BTF instead, the relocations, and their functions' names.
func main() {
	// The harness starts one process for each core, and little here outlives its request.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	requests := bufio.NewReaderSize(os.Stdin, 1<<16)
	replies := bufio.NewWriterSize(os.Stdout, 1<<16)
	encoder := json.NewEncoder(replies)
	for {
		if requests.Buffered() == 0 && replies.Flush() != nil {
			return
		}
		kind := readWord(requests)
		blobs := make([][]byte, [...]int{fieldRequest: 2, objectRequest: 5}[kind])
		for index := range blobs {
			blobs[index] = make([]byte, readWord(requests))
			if _, err := io.ReadFull(requests, blobs[index]); err != nil {
				return
			}
		}
		if encoder.Encode(answer(kind, blobs)) != nil {
			return
		}
	}
}
