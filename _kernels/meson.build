kernels = [
  'compensated',
  'gram_schmidt',
  'interior',
  'irls',
  'lasso',
  'lasso_prepare',
  'leave_one_out',
  'losses',
  'moments',
  'nmf_entries',
  'nmf_steps',
  'nmf_tiles',
  'products',
  's_estimate',
  'subset',
]

cc = meson.get_compiler('c')
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
libm = cc.find_library('m', required: false)

# These let loops vectorise without reordering any sum, unlike -ffast-math.
c_args = cc.get_supported_arguments('-fno-math-errno', '-fno-trapping-math')
contract = cc.get_supported_arguments('-ffp-contract=fast')
# Compensated arithmetic needs every product and sum rounded as written.
no_contract = cc.get_supported_arguments('-ffp-contract=off')
link_args = get_option('debug') ? [] : cc.get_supported_link_arguments('-Wl,--strip-debug')

levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  levels += {'avx2': ['-mavx2', '-mfma']}
endif

package = 'steadfit._kernels'
cython = [find_program('cython'), '-3', '--fast-fail']
checks = get_option('boundscheck') ? 'True' : 'False'
directives = f'-Xboundscheck=@checks@,initializedcheck=@checks@,wraparound=False,cdivision=True'
common = {
  'dependencies': [openmp, libm],
  'link_args': link_args,
  'limited_api': '3.11',
  'install': true,
}

py.extension_module('cpu', 'cpu.pyx', subdir: 'steadfit/_kernels', kwargs: common)
py.extension_module(
  '_cyutility',
  custom_target(output: '_cyutility.c', command: [cython, '--generate-shared=@OUTPUT@']),
  subdir: 'steadfit/_kernels',
  kwargs: common,
)

# Cython runs once for each kernel; its C is then compiled for every CPU level.
foreach name : kernels
  c_file = custom_target(
    input: name + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [
      cython, '-M', directives,
      '--module-name', f'@package@.@name@',
      '--shared', f'@package@._cyutility',
      '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  foreach level, flags : levels
    py.extension_module(
      name,
      c_file,
      build_subdir: level,
      c_args: c_args + flags + (name == 'compensated' ? no_contract : contract),
      subdir: 'steadfit/_kernels' / level,
      kwargs: common,
    )
  endforeach
endforeach
