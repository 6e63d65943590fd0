"""What Kubernetes' CEL does, checked both here and on a real API server."""

OBJECT = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "train-7", "labels": {"team": "vision", "example.com/tier": "gold"}},
    "data": {"memory": "1536Mi", "gpus": "8", "image": "registry.example/train:1.2"},
}

TRUE = r"""
object.metadata.name == 'train-7' && oldObject == null && object != null
has(object.metadata.labels) && !has(object.metadata.annotations)
object.metadata.labels['example.com/tier'] == 'gold' && 'team' in object.metadata.labels
object.metadata.?labels.?team.hasValue()
object.metadata.?annotations.team.orValue('none') == 'none'
object.metadata.labels[?'owner'].or(object.metadata.labels[?'team']).value() == 'vision'
object.data.?gpus.optMap(n, int(n) * 2) == optional.of(16)
object.?data.optFlatMap(d, d.?cpus) == optional.none()
object.data.?gpus.orValue(object.absent) == '8'
!oldObject.?metadata.name.hasValue() && !has(oldObject.metadata)
!dyn({'labels': null}).?labels.team.hasValue()
!dyn(null)[?'a'].hasValue()
[?optional.of(1), ?optional.none(), 2,] == [1, 2]
{?'a': object.?absent, ?'b': object.?kind,}.size() == 1
object.absent == 1 || true
!(object.absent == 1 && false)
[0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 1 / n == 1)
[1, 2, 3].exists_one(n, n > 2) && [1, 2, 3].filter(n, n > 1) == [2, 3]
[1, 2, 3].map(n, n > 1, n * 10) == [20, 30]
[1, 2].map(n, [10, 20].map(n, n + 1)[0] + n) == [12, 13]
[1].all(object, object == 1) && object.kind == 'ConfigMap'
object.metadata.labels.all(k, v, k != v) && ['a', 'b'].exists(i, v, i == 1 && v == 'b')
[5, 6].existsOne(i, v, v - i == 5 && i > 0)
[5, 6, 7].transformList(i, v, i != 1, v * i) == [0, 14]
{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v + 1) == {'b': 3}
{'a': 'x'}.transformMapEntry(k, v, {v: k}) == {'x': 'a'}
1 < 1.5 && 2u > -1 && dyn(1) == 1.0 && dyn(true) != 1 && dyn([1]) != [true]
3-1 == 2 && -7 / 2 == -3 && -7 % 2 == -1 && 0x10 == 16 && .5 == 5e-1
-9223372036854775808 < 0 && 1.0 / -0.0 < 0.0 && 0.0 / 0.0 != 0.0 / 0.0
{dyn(true): 'a', dyn(1): 'b'}.size() == 2 && {true: 1}.all(k, k)
r'\' + "'" == '\\\'' && '''a'b''' == "a'b" && b'\xc3\xa9' == bytes('\u00e9')
string(1000000.0) == '1e+06' && string(123456.5) == '123456.5' && string(0.00001) == '1e-05'
string(2.0) == '2' && string(1.0 / 0.0) == '+Inf' && string(true) == 'true'
int('-012') == -12 && double('1e3') == 1000.0 && uint(2.9) == 2u && bool('T')
'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'abc'.split('', 2) == ['a', 'bc']
''.split(',') == [''] && ''.split('') == []
'ab'.replace('', '-') == '-a-b-' && 'aaa'.replace('a', 'b', 0) == 'aaa'
' Éa '.trim().upperAscii() == 'ÉA' && 'ÉA'.lowerAscii() == 'Éa' && '\x1f'.trim() != ''
'abcabc'.lastIndexOf('bc', 3) == 1 && 'abc'.substring(1, 2) == 'b' && ['a', 'b'].join('/') == 'a/b'
strings.quote('a"\n') == '"a\\"\\n"'
'%s needs %d, %.1f%%'.format(['job', 8, 0.25]) == 'job needs 8, 0.2%'
'%x %X %o %b'.format([255, 'hi', 8, 5]) == 'ff 6869 10 101'
'%s %s %s'.format([[1, 2], true, 1.5]) == '[1, 2] true 1.5'
object.data.image.matches(r'^[a-z.]+/\w+:\d') && !matches('a\n', 'a$') && 'é'.matches('^.$')
['^x', '^tr'].exists(p, object.metadata.name.matches(p))
'a12b3'.find('[0-9]+') == '12' && 'a'.find('[0-9]') == ''
'a12b3'.findAll('[0-9]+') == ['12', '3'] && 'a12b3'.findAll('[0-9]', 2) == ['1', '2']
'éaab'.findAll('a*') == ['', 'aa', ''] && 'aa'.findAll('^a') == ['a']
[1, 2, 2].isSorted() && !['b', 'a'].isSorted() && [3, 1].min() == 1 && ['a', 'b'].max() == 'b'
[1, 2].sum() == 3 && [0.5, 1.0].sum() == 1.5 && [1].filter(n, n > 1).sum() == 0
[duration('1m'), duration('1s')].sum() == duration('61s')
[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && ['a'].lastIndexOf('b') == -1
sets.contains([1, 2], [2]) && !sets.intersects(['a'], ['b']) && sets.equivalent([1, 1], [1])
[1, 2].first().value() == 1 && [1, 2].last().value() == 2
optional.unwrap([optional.of(1), optional.none()]) == [1]
quantity(object.data.memory) == quantity('1.5Gi') && quantity('1k') != quantity('1Ki')
quantity('500m').isLessThan(quantity('1')) && quantity('1Gi').isGreaterThan(quantity('1G'))
quantity('1').compareTo(quantity('2')) == -1 && sign(quantity('-1m')) == -1
quantity('1k').add(24).sub(quantity('1Ki')) == quantity('0')
quantity('2Ki').asInteger() == 2048 && !quantity('500m').isInteger()
quantity('250m').asApproximateFloat() == 0.25 && quantity('0.1n') == quantity('1n')
isQuantity('1e3') && !isQuantity('1GB') && !isQuantity(' 1') && !isQuantity('')
duration('1h30m') == duration('5400s') && string(duration('-1.5s')) == '-1.5s'
duration('90m').getHours() == 1 && duration('0') < duration('1ns')
timestamp('2030-01-01T01:00:00+01:00') == timestamp('2030-01-01T00:00:00Z')
string(timestamp('2030-01-01T00:00:00Z') - duration('1ms')) == '2029-12-31T23:59:59.999Z'
timestamp('2030-07-01T23:00:00Z').getHours('Europe/Oslo') == 1
type(object.kind) == string && type(duration('1s')) == google.protobuf.Duration
""".strip().splitlines()

FAILING = r"""
has(object.spec.template)
object.metadata.labels['owner'] == ''
object.absent == 1 || false
oldObject.metadata.name == ''
object.?absent.value() == 1
[1, 2][-1] == 2
[0, 1].exists_one(n, 1 / n == 1)
9223372036854775807 + 1 > 0
0u - 1u > 0u
dyn(1) + 1.0 > 0.0
int(object.data.gpus + '.5') == 1
int(' ' + object.data.gpus) == 1
double(object.data.memory) == 1.0
[1].filter(n, n > 1).min() == 0
[9223372036854775807, 1].sum() > 0
{'a': 1, 'b': 1}.transformMapEntry(k, v, {v: k}).size() == 1
quantity(object.data.image) == quantity('1')
quantity('500m').asInteger() == 0
'a'.matches(object.kind + '(')
duration(object.data.gpus) > duration('1s')
timestamp(object.data.gpus) > timestamp(0)
timestamp(0).getHours('Mars/Olympus') == 0
""".strip().splitlines()
